"""TensorFlow Serving's warm-up file. Replaying it packs the weights before traffic arrives."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from pengdnn.bridges.tensorflow.body import CALLS, Library, Node, Tensor, read_graph
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.saved_model import (
    EXTRA_ASSETS,
    SavedModel,
    functions_in,
    tensor_names,
)
from pengdnn.bridges.tensorflow.serving import Request
from pengdnn.bridges.tensorflow.variables import READERS, VARIABLES

FILE = Path(EXTRA_ASSETS, "tf_serving_warmup_requests")
_HARMLESS = {*READERS, *VARIABLES, *CALLS, OP_NAME, "Assert", "If", "Case", "While"}


def write_warm_up(model: SavedModel, requests: Mapping[str, Request], folder: Path) -> list[str]:
    """Returns the signatures that it covers. A model's own file stays as it is."""
    dense = (n for n in requests if set(requests[n]) == set(model.signatures[n].inputs))
    names = [name for name in dense if not _has_effects(model, name)]
    if not names or (folder / FILE).exists():
        return []
    (folder / FILE).parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / FILE)) as writer:
        for name in names:
            writer.write(_prediction_log(name, requests[name]))
    return names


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


def _prediction_log(signature: str, request: Request) -> bytes:
    """By field numbers, as TensorFlow does not ship Serving's messages."""
    model_spec = _field(1, [_field(3, [signature.encode()])])
    inputs = (
        _field(2, [_field(1, [key.encode()]), _field(2, [_tensor(array)])])
        for key, array in request.items()
    )
    return _field(6, [_field(1, [model_spec, *inputs])])


def _tensor(array: object) -> bytes:
    return bytes(tf.make_tensor_proto(array).SerializeToString())


def _field(number: int, parts: Iterable[bytes]) -> bytes:
    """A BytesValue is the tag of field 1, then the length and the bytes."""
    sized = BytesValue(value=b"".join(parts)).SerializeToString()[1:] or b"\0"
    return bytes([number << 3 | 2, *sized])
