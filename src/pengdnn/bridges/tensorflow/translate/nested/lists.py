"""TensorLists and TensorArrays, as far as a loop over steps uses them: as sequences."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Node
from pengdnn.bridges.tensorflow.translate.nested.frames import Folded, Frame, Item
from pengdnn.bridges.tensorflow.translate.ops import Call
from pengdnn.ir import Unsupported, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size


@dataclass(frozen=True)
class Sequential:
    """A list. A TensorArray's handle and its flow both stand for it, but only the flow changes."""

    length: Size
    items: Value | None = None
    """All of them, along the first axis."""
    write: tuple[Value, Value] | None = None
    """The index and the item that a step has set."""


def translate_list_op(frame: Frame, node: Node) -> Sequence[Item]:
    call, build, is_array = Call(node, frame), frame.build, node.op.startswith("TensorArray")
    if node.op == "TensorArrayV3" and not node.attr("dynamic_size").b:
        return [Sequential(call.size(0))] * 2
    if node.op == "TensorListReserve":
        return [Sequential(call.size(1))]
    if node.op == "TensorListFromTensor" and call[0].rank:
        return [Sequential(call[0].shape[0], call[0])]

    own = frame.item(node.inputs[-1 if is_array else 0]) if node.inputs else None
    match node.op, own:
        case "TensorArrayScatterV3", Sequential(length, None, None) if _counts(call[1], length):
            what = "an array and its items differ in length"
            return [Sequential(length, build.assume(call[2], (length, *call[2].shape[1:]), what))]
        case "TensorArrayReadV3" | "TensorListGetItem", Sequential(_, Value() as items, None):
            return [build.gather(items, call.scalar(1))]
        case "TensorArrayWriteV3" | "TensorListSetItem", Sequential(_, None, None):
            return [replace(own, write=(call.scalar(1), call[2]))]
        case "TensorArraySizeV3" | "TensorListLength", Sequential(length):
            return [Folded(np.array(length, object), DType.I32)]
        case "TensorListStack", Sequential(_, Value() as items, None):
            return [items]
        case "TensorArrayGatherV3", Sequential(length, Value() as items) if _counts(
            call[1], length
        ):
            return [items]
    raise Unsupported(f"in it, {node.op} uses its list in another way than a step at a time")


def _counts(indices: Value, length: Size) -> bool:
    return isinstance(indices.op, ir.Iota) and indices.shape == (length,)
