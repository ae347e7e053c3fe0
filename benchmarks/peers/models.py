"""The other ways to serve a SavedModel, each on one thread and at its best settings.

A peer is a function from a request to a call that serves it. Requests are bound beforehand, so
that no peer pays for Python's dictionaries.
"""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.requests.fitting import Request

SIGNATURE = "serving_default"
Peer = Callable[[Request], Callable[[], list[np.ndarray]]]


def session(folder: Path, threads: int = 1) -> Peer:
    server = Server(folder, threads)
    return lambda request: server.bind(SIGNATURE, request)


def _frozen_function(folder: Path):
    """With its inputs and outputs in the order of their keys."""
    loaded = tf.saved_model.load(str(folder))
    signature = loaded.signatures[SIGNATURE]
    specs = dict(sorted(signature.structured_input_signature[1].items()))

    def serve(*inputs):
        return tf.nest.flatten(signature(**dict(zip(specs, inputs, strict=True))))

    concrete = tf.function(serve, autograph=False).get_concrete_function(*specs.values())
    return convert_variables_to_constants_v2(concrete)


def _in_session(function) -> Peer:
    config = config_pb2.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    own = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with own.graph.as_default():
        tf.import_graph_def(function.graph.as_graph_def(), name="")
    feeds, fetches = (
        [tensor.name for tensor in side] for side in (function.inputs, function.outputs)
    )
    run = own._make_callable_from_options(config_pb2.CallableOptions(feed=feeds, fetch=fetches))

    def bind(request: Request):
        arrays = [request[key] for key in sorted(request)]
        return lambda keep_alive=own: run(*arrays)

    return bind


def frozen(folder: Path) -> Peer:
    return _in_session(_frozen_function(folder))


def xla(folder: Path) -> Peer:
    """The frozen model as one cluster, compiled for each batch size."""
    function = _frozen_function(folder)
    compiled = tf.function(lambda *inputs: function(*inputs), jit_compile=True, autograph=False)
    outer = tf.function(lambda *inputs: compiled(*inputs), autograph=False)
    return _in_session(
        outer.get_concrete_function(*map(tf.TensorSpec.from_tensor, function.inputs))
    )


def _onnx_file(folder: Path) -> Path:
    path = folder.with_suffix(".onnx")
    if not path.exists():
        options = ["--saved-model", folder, "--signature_def", SIGNATURE, "--opset", "17"]
        command = [sys.executable, "-m", "tf2onnx.convert", *options, "--output", path]
        subprocess.run(command, check=True, capture_output=True)
    return path


def onnx_runtime(folder: Path) -> Peer:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    model = onnxruntime.InferenceSession(_onnx_file(folder), options)
    outputs = sorted(output.name for output in model.get_outputs())
    names = {each.name.lower(): each.name for each in model.get_inputs()}

    def bind(request: Request):
        feeds = {names[key.lower()]: array for key, array in request.items()}
        return lambda: model._sess.run(outputs, feeds, None)

    return bind


def openvino(folder: Path) -> Peer:
    # Its tools then fall back on a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None
    import openvino

    core = openvino.Core()
    settings = {
        "INFERENCE_NUM_THREADS": 1,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    model = core.compile_model(core.read_model(folder), "CPU", settings)
    outputs = sorted(model.outputs, key=lambda output: output.any_name)

    def bind(request: Request):
        call = model.create_infer_request()
        for key, array in request.items():
            call.set_tensor(key, openvino.Tensor(array))

        def serve():
            openvino._pyopenvino.InferRequest.infer(call, {}, True, False)
            return [call.get_tensor(output).data for output in outputs]

        return serve

    return bind


PEERS = {"frozen": frozen, "XLA": xla}
if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "1":  # That setting means nothing to these.
    PEERS |= {"ORT": onnx_runtime, "OpenVINO": openvino}
