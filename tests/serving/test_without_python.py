"""What a server with no Python needs: the op library, and TensorFlow Serving's warm-up file."""

import subprocess
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from pengdnn.bridges.tensorflow.requests import read_requests
from pengdnn.bridges.tensorflow.write import warm_up
from support.models import Loaded, v1
from support.native import COMPILER

EXAMPLE = Path(__file__).parents[2] / "examples/serve.cc"


def test_the_cpp_example_serves(ranker, op_library, tmp_path):
    flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags()]
    flags += ["-DNDEBUG", "-w", "-l:libtensorflow_cc.so.2", f"-Wl,-rpath,{tf.sysconfig.get_lib()}"]
    subprocess.run([*COMPILER, EXAMPLE, *flags, "-o", tmp_path / "serve"], check=True)

    def ask(request):
        words = (f"{key}={','.join(map(str, x.flat))}" for key, x in request.items())
        print(*words, file=server.stdin, flush=True)
        return server.stdout.readline()

    command, pipe = [tmp_path / "serve", op_library, ranker.optimized], subprocess.PIPE
    settings = {"PATH": "", "TF_CPP_MIN_LOG_LEVEL": "3", "PENGDNN_VERBOSE": "1"}
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=settings
    ) as server:
        for count in 1, 300, 7:
            key, _, scores = ask(ranker.request(5, count)).partition("=")
            assert key == "y00", scores
            ranker.assert_right(np.array(scores.split(","), float)[:, None], 5, count)
            bad = ranker.request(0, 1) | {"ids": np.array([0, 1, -4, 2])}
            assert "indices[2] = -4 is not in" in ask(bad)
            assert ask(bad | {"ids": np.arange(3)}).startswith("error: ")
        maps = Path(f"/proc/{server.pid}/maps").read_text()
        log = server.communicate()[1]
    libraries = {line.rpartition("/")[2].lower() for line in maps.splitlines()}
    assert not [name for name in libraries if "python" in name or "llvm" in name]
    assert server.returncode == 0 and log.count("ran a program") == 3


def test_the_warm_up_file_holds_servings_own_message(ranker):
    (record,) = v1.io.tf_record_iterator(str(ranker.optimized / warm_up.FILE))
    request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
    arrays = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
    assert request.model_spec.signature_name == "serving_default"
    ranker.assert_right(Loaded(ranker.optimized)(arrays)[0], 0, 1)


def test_servings_own_logs_are_read(ranker, tmp_path):
    request, example = ranker.request(0, 3), tf.train.Example(features={"feature": {"a": {}}})
    tensors = {key: tf.make_tensor_proto(array) for key, array in request.items()}
    spec = {"model_spec": {"name": "ranker", "signature_name": "parse", "version": {"value": 1}}}
    examples = {"input": {"example_list": {"examples": [example]}}}
    logs = {
        "predict_log": {"request": {"inputs": tensors}, "response": {"outputs": tensors}},
        "classify_log": {"request": spec | examples},
        "regress_log": {"request": spec | examples},
        "multi_inference_log": {"request": {"tasks": [spec]} | examples},
    }
    with tf.io.TFRecordWriter(str(tmp_path / "logs")) as writer:
        for kind, log in logs.items():
            entry = prediction_log_pb2.PredictionLog(log_metadata=spec, **{kind: log})
            writer.write(entry.SerializeToString())
    signatures = Loaded(ranker.optimized).signatures
    signatures["parse"].inputs["inputs"].MergeFrom(
        v1.TensorInfo(name="text:0", dtype="DT_STRING", tensor_shape={"unknown_rank": True})
    )
    found = read_requests(
        [tmp_path / "logs"], {n: signatures[n] for n in ("serving_default", "parse")}
    )
    np.testing.assert_equal(found["serving_default"], [request])
    assert [each["inputs"].tolist() for each in found["parse"]] == [
        [example.SerializeToString()]
    ] * 3
