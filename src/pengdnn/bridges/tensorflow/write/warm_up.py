"""TensorFlow Serving's warm-up file. Replaying it packs the weights before traffic arrives."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import CALLS, Library, Node, Tensor, read_graph
from pengdnn.bridges.tensorflow.model.paths import plain_path
from pengdnn.bridges.tensorflow.model.saved_model import (
    EXTRA_ASSETS,
    SavedModel,
    functions_in,
    tensor_names,
)
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.model.variables import READERS, VARIABLES
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.requests.prediction_log import predict_log
from pengdnn.requests.fitting import Request

FILE = Path(EXTRA_ASSETS, "tf_serving_warmup_requests")
_HARMLESS = {*READERS, *VARIABLES, *CALLS, OP_NAME, "Assert", "If", "Case", "While"}
_METHODS = [f"tensorflow/serving/{method}" for method in ("predict", "classify", "regress")]
_MOST_RECORDS, _MOST_PADDED_AXES = 1000, 6  # Serving's limits.
_BATCHES = 1, 2, 128


def write_warm_up(
    model: SavedModel, server: Server, requests: Mapping[str, Request], folder: Path
) -> list[str]:
    """Returns the signatures that it covers. A model's own file stays as it is."""
    if (folder / FILE).exists():
        return []
    harmless = (name for name in requests if not _has_effects(model, name))
    names = [name for name in harmless if _replays(server, name, requests[name])][:_MOST_RECORDS]
    if names:
        (folder / FILE).parent.mkdir(exist_ok=True)
        with tf.io.TFRecordWriter(str(plain_path(folder) / FILE)) as writer:
            for name in names:
                writer.write(predict_log(name, requests[name]))
    return names


def _replays(server: Server, name: str, request: Request) -> bool:
    """Under any of Serving's settings, since one failed record stops the model from loading.

    Its batcher pads the inputs' first axis by repeating a row, and splits the outputs' by rows.
    """
    signature = server.signatures[name]
    tensors = [*signature.inputs.values(), *signature.outputs.values()]
    if not request or signature.method_name not in _METHODS:
        return False
    if not all(info.name for info in tensors):  # A sparse or ragged one has no name to go by.
        return False
    if any(dim.size >= 0 for x in signature.inputs.values() for dim in x.tensor_shape.dim[:1]):
        return False
    if any(x.shape[:1] != (1,) or x.ndim > _MOST_PADDED_AXES for x in request.values()):
        return False
    try:
        return all(
            np.shape(result)[:1] == (rows,)
            for rows in _BATCHES
            for result in server.run(name, {k: x.repeat(rows, 0) for k, x in request.items()})
        )
    except tf.errors.OpError:
        return False


def _has_effects(model: SavedModel, name: str) -> bool:
    """If so, a replay at every load would change what the model does."""
    library, signature = Library(model.meta_graph), model.signatures[name]

    def nodes(side: Mapping[str, object]) -> set[str]:
        return {Tensor.parse(t).node for info in side.values() for t in tensor_names(info)}

    top = read_graph(model.meta_graph.graph_def, library)
    pending: list[Node] = top.ancestors(nodes(signature.outputs), nodes(signature.inputs))
    unseen = dict(library.functions)
    while pending:
        node = pending.pop()
        takes_reference = any(argument.is_ref for argument in node.definition.input_arg)
        if (node.definition.is_stateful or takes_reference) and node.op not in _HARMLESS:
            return True
        for callee in filter(unseen.__contains__, functions_in(node.proto)):
            pending += map(library.node, unseen.pop(callee).node_def)
    return False
