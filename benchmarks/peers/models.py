"""The other ways to serve a SavedModel, each on one thread and at its best settings."""

import os
import subprocess
import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from benchmarks.peers import runtimes
from benchmarks.peers.runtimes import Peer
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.requests.fitting import Request

SIGNATURE = "serving_default"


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


def onnx_file(folder: Path) -> Path:
    path = folder.with_suffix(".onnx")
    if not path.exists():
        options = ["--saved-model", folder, "--signature_def", SIGNATURE, "--opset", "17"]
        command = [sys.executable, "-m", "tf2onnx.convert", *options, "--output", path]
        subprocess.run(command, check=True, capture_output=True)
    return path


def onnx_runtime(folder: Path) -> Peer:
    return runtimes.onnx_runtime(onnx_file(folder))


PEERS = {"frozen": frozen, "XLA": xla}
if os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "1":  # That setting means nothing to these.
    PEERS |= {"ORT": onnx_runtime, "OpenVINO": runtimes.openvino}
