"""Runs a SavedModel the way TensorFlow Serving does: in a session, through a prepared callable."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.saved_model import loader_impl

from pengdnn.bridges.tensorflow.model.paths import plain_path
from pengdnn.bridges.tensorflow.model.saved_model import (
    SavedModel,
    dense_inputs,
    read_model,
    tensor_names,
)
from pengdnn.errors import PengDNNError
from pengdnn.requests.fitting import Request

# Headings, and the indented lines of a stack. Several root errors are indented and numbered.
_PREAMBLE = re.compile(
    r"Graph execution error:|Detected at node|Node: |\d+ root error|\s(?! *\(\d+\) )|$"
)


def first_line(error: Exception) -> str:
    """The line with an error's cause. TensorFlow adds pages about where the node was made."""
    lines = str(getattr(error, "message", error)).rpartition("Original error:")[2].splitlines()
    causes = (line for line in lines if not _PREAMBLE.match(line))
    cause = next(causes, lines[-1] if lines else "")
    return re.sub(r"\{\{function_node .*?\}\} ", "", cause).strip() or type(error).__name__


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
            self._load(model)
        except (tf.errors.OpError, ValueError, KeyError, RuntimeError) as error:
            self.session.close()
            raise PengDNNError(f"TensorFlow cannot load {folder}: {first_line(error)}") from error
        self._callables: dict[tuple[str, tuple[str, ...]], Any] = {}

    def _load(self, model: SavedModel) -> None:
        loader = loader_impl.SavedModelLoader(str(plain_path(model.folder)))
        saver, _ = loader.load_graph(self.session.graph, model.tags)
        weights = (model.folder / "variables").resolve()
        if saver and not (weights / "variables.index").is_file():
            raise ValueError(f"its weights are missing, as there is no {weights}/variables.index")
        try:
            loader.restore_variables(self.session, saver)
        except (tf.errors.DataLossError, tf.errors.OutOfRangeError) as error:
            raise ValueError(
                f"a file in {weights} is truncated or damaged ({first_line(error)}). "
                "Copy or export the model again"
            ) from error
        loader.run_init_ops(self.session, model.tags)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._callables.clear()
        self.session.close()

    def output_names(self, signature: str) -> dict[str, str]:
        """The key of each output, by the name of its tensor."""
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
        try:
            return self.bind(signature, request)()
        except UnicodeDecodeError as error:  # TensorFlow's message quotes the request's bytes.
            message = error.object.decode(errors="backslashreplace")
            raise tf.errors.InvalidArgumentError(None, None, message) from None

    def trace(self, signature: str, request: Request) -> list[Any]:
        """The executor's record of each node that the request ran."""
        inputs, metadata = dense_inputs(self.signatures[signature]), config_pb2.RunMetadata()
        options = config_pb2.RunOptions(trace_level=config_pb2.RunOptions.SOFTWARE_TRACE)
        feeds = {inputs[key].name: array for key, array in request.items()}
        self.session.run(list(self.output_names(signature)), feeds, options, metadata)
        return [node for device in metadata.step_stats.dev_stats for node in device.node_stats]
