"""Runs a SavedModel the way TensorFlow Serving does: in a session, through a prepared callable."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.saved_model import loader_impl

from pengdnn.bridges.tensorflow.saved_model import dense_inputs, read_model, tensor_names
from pengdnn.errors import PengDNNError

Request: TypeAlias = Mapping[str, NDArray[Any]]


def first_line(error: Exception) -> str:
    """TensorFlow's messages go on for pages about where the node was made."""
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    return next((line for line in lines if line), type(error).__name__)


class Server:
    def __init__(
        self, folder: Path, threads: int | None = None, clients: int = 1, inline: bool = False
    ) -> None:
        """TensorFlow sizes its intra-op pool once in a process, so the first `threads` holds."""
        model = read_model(folder)
        self.signatures = model.signatures
        config = config_pb2.ConfigProto(device_count={"GPU": 0})
        if threads:
            config.intra_op_parallelism_threads = threads
            # A lone client with one thread runs the graph itself, which saves two wake-ups.
            is_inline = inline or threads * clients == 1
            config.inter_op_parallelism_threads = -1 if is_inline else max(threads, clients)
        self.session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        try:
            loader_impl.SavedModelLoader(str(folder)).load(self.session, model.tags)
        except (tf.errors.OpError, ValueError, KeyError, RuntimeError) as error:
            self.session.close()
            raise PengDNNError(f"TensorFlow cannot load {folder}: {first_line(error)}") from error
        self._callables: dict[tuple[str, tuple[str, ...]], Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._callables.clear()
        self.session.close()

    def output_names(self, signature: str) -> dict[str, str]:
        """By tensor."""
        outputs = sorted(self.signatures[signature].outputs.items())
        return {name: key for key, info in outputs for name in tensor_names(info)}

    def bind(self, signature: str, request: Request) -> Callable[[], list[NDArray[Any]]]:
        """A call that serves this request, with as little Python around it as can be."""
        key = signature, tuple(request)
        if key not in self._callables:
            inputs = dense_inputs(self.signatures[signature])
            feeds = [inputs[name].name for name in request]
            options = config_pb2.CallableOptions(feed=feeds, fetch=self.output_names(signature))
            self._callables[key] = self.session._make_callable_from_options(options)
        run, arrays = self._callables[key], list(request.values())
        return lambda: run(*arrays)

    def run(self, signature: str, request: Request) -> list[NDArray[Any]]:
        return self.bind(signature, request)()

    def trace(self, signature: str, request: Request) -> list[Any]:
        """The executor's record of each node that the request ran."""
        inputs, metadata = dense_inputs(self.signatures[signature]), config_pb2.RunMetadata()
        options = config_pb2.RunOptions(trace_level=config_pb2.RunOptions.SOFTWARE_TRACE)
        feeds = {inputs[key].name: array for key, array in request.items()}
        self.session.run(list(self.output_names(signature)), feeds, options, metadata)
        return [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
