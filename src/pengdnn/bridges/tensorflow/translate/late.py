"""Tensors of sizes that only a run can know. Nodes that read them fold as with any other sizes."""

from collections.abc import Iterable

import numpy as np

from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.translate.ops.call import Known, Tensors
from pengdnn.ir import Builder, Value
from pengdnn.ir.late import late_in
from pengdnn.ir.ops.numbers import Listed
from pengdnn.jit.size import Poly, Size, as_atom, maximum, product

# A larger dense shape is left to TensorFlow, unless nothing depends on that size.
_LARGEST_DENSE_SIZE = 2**24
_SPARSE_SHAPE_INPUTS = {
    **{"SparseReshape": 1, "SparseFillEmptyRows": 2, "SparseTensorDenseMatMul": 2},
    **{"SparseToDense": 1, "SparseBincount": 2},
}


def is_late(known: Known) -> bool:
    return bool(late_in(size for size in known.flat if isinstance(size, Poly)))


def dense_shapes(served: Iterable[Node]) -> set[Tensor]:
    """Where each sparse tensor's shape comes from."""
    nodes, found = {node.name: node for node in served}, set()
    for node in nodes.values():
        shapes = (
            [node.inputs[_SPARSE_SHAPE_INPUTS[node.op]]] if node.op in _SPARSE_SHAPE_INPUTS else []
        )
        if node.op.startswith("SparseCross"):
            shapes = node.inputs[2 * node.attr("N").i : 3 * node.attr("N").i]
        elif node.op == "RaggedCross":
            ragged, sparse = map(node.attr("input_order").s.count, b"RS")
            shapes = node.inputs[2 * (ragged + sparse) :][:sparse]
        for shape in shapes:
            while nodes[shape.node].op == "Identity" and nodes[shape.node].inputs[0].node in nodes:
                (shape,) = nodes[shape.node].inputs
            found.add(shape)
    return found


def measured(build: Builder, numbers: Value, known: Known | None = None) -> Known:
    """The elements as sizes. Those that are `known` without a late size stay as they are."""
    flat, sizes = build.reshape(numbers, (product(numbers.shape),)), list[Size]()
    for position, _ in enumerate(np.ndindex(numbers.shape)):  # type: ignore[arg-type]
        size = None if known is None else known.flat[position]
        if size is None or late_in([size]):
            size = build.measure(build.slice(flat, 0, position, 1), _LARGEST_DENSE_SIZE)
        sizes.append(size)
    return np.array(sizes, object).reshape(numbers.shape)  # type: ignore[arg-type]


def sizes_in(result: Value, node: Node, tensors: Tensors) -> Known | None:
    """What a translated node's result holds, if that is sizes."""
    if isinstance(result.op, Listed):
        return np.array(result.op.numbers, object)
    # A count is clamped like this before it becomes a length, as in a repeat or a bincount.
    if node.op != "Maximum" or result.rank or not result.dtype.is_integer or result.is_static:
        return None
    for first, second in node.inputs, node.inputs[::-1]:
        floor, build = tensors.known(first), tensors.build
        if floor is not None and _cannot_wrap(floor.item()):
            size = build.measure(build.apply("maximum", tensors.value(second), 0))
            return np.array(size if floor.item() == 0 else maximum(floor.item(), size), object)
    return None


def _cannot_wrap(size: Size) -> bool:
    """Whether it is a count, and not arithmetic that TensorFlow's integers may overflow in."""
    return size >= 0 if isinstance(size, int) else bool((a := as_atom(size)) and not a.function)
