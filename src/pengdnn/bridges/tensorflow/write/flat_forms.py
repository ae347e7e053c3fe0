"""Proves where an input may lack its second axis, as when a client sends [B] for [B, 1].

TensorFlow then runs the same nodes on other shapes. If each still gives the same elements in the
same order, the program serves such a request as it is. Inputs whose shapes meet at a node are
proved together, as a group, and must then all be flat or none.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.partition.regions import Region
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.translate.ops import DTYPES, FOLDERS, Call
from pengdnn.bridges.tensorflow.translate.ops.call import Known
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.ops.encodings import Decimals, Encode
from pengdnn.ir.ops.text import ParseNumbers, Texts
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, product
from pengdnn.partition.roles import Role

_NO_GROUP = -1


def flat_groups(analysis: Analysis, region: Region) -> tuple[list[int], list[int]]:
    """The group of each input that may be flat, and of each output that then is. Others have -1."""
    flat = _View(analysis)
    read = {tensor for node in region.original for tensor in node.inputs}
    groups: dict[Tensor, frozenset[Tensor]] = {}  # For a tensor that differs, the inputs behind it.
    for tensor, value in zip(region.inputs, region.graph.inputs, strict=True):
        if value.shape[1:2] == (1,) and not value.is_static and tensor in read:
            flat.shapes[tensor], groups[tensor] = _flattened(value.shape), frozenset([tensor])
    joined, refuted = dict(groups), set[Tensor]()

    for node in region.original:
        if group := frozenset[Tensor]().union(*(groups.get(t, ()) for t in node.inputs)):
            whole = group.union(*{joined[tensor] for tensor in group})
            joined |= dict.fromkeys(whole, whole)
            try:
                groups |= dict.fromkeys(flat.follow(node), group)
            except (ValueError, IndexError):  # Unsupported, or a shape that NumPy rejects too.
                refuted |= group
    for tensor in filter(groups.__contains__, region.outputs):
        shape = analysis.shape(tensor)
        if shape[1:2] != (1,) or flat.shape(tensor) != _flattened(shape):
            refuted |= groups[tensor]

    def number(tensor: Tensor) -> int:
        whole = joined[min(groups[tensor])] if tensor in groups else frozenset()
        return region.inputs.index(min(whole)) if whole and not whole & refuted else _NO_GROUP

    return list(map(number, region.inputs)), list(map(number, region.outputs))


@dataclass
class _View:
    """The tensors as they would be. Each has its usual elements, or else is a list of sizes."""

    analysis: Analysis
    shapes: dict[Tensor, Shape] = field(default_factory=dict)
    sizes: dict[Tensor, Known] = field(default_factory=dict)
    build: Builder = field(default_factory=Builder)

    def known(self, tensor: Tensor) -> Known | None:
        return self.sizes[tensor] if tensor in self.sizes else self.analysis.known(tensor)

    def shape(self, tensor: Tensor) -> Shape:
        return self.shapes[tensor] if tensor in self.shapes else self.analysis.shape(tensor)

    def constant(self, tensor: Tensor) -> Known | None:
        return self.analysis.constant(tensor)

    def value(self, tensor: Tensor) -> Value:
        own = self.analysis.values.get(tensor)
        if own and (isinstance(own.op, Texts) or own.dtype is DType.VOCABULARY):
            return own
        if tensor in self.sizes:
            raise Unsupported("a size that differs is used as a number")
        dtype = DTYPES.get(self.analysis.element_type(tensor), DType.ANY)
        usual = self.build.make(ir.Input(str(tensor), dtype, self.analysis.shape(tensor)))
        return self.build.reshape(usual, self.shape(tensor))

    def follow(self, node: Node) -> list[Tensor]:
        """Returns the outputs that differ. Raises unless they are as the class says."""
        if self.analysis.roles.get(node.name, Role.HOST) is Role.HOST:
            raise Unsupported("nothing is known of its shapes")
        outputs = [Tensor(node.name, port) for port in range(len(node.ports))]
        (self._fold if self.analysis.only_folds(node.name) else self._translate)(node, outputs)
        return [tensor for tensor in outputs if tensor in self.shapes]

    def _fold(self, node: Node, outputs: Sequence[Tensor]) -> None:
        result = np.array(FOLDERS[node.op](Call(node, self)), object)
        for tensor, part in zip(outputs, result if node.op == "Unpack" else [result], strict=True):
            sizes = np.array(part, object)
            if sizes.tolist() != self.analysis.folded[tensor].tolist():
                self.sizes[tensor], self.shapes[tensor] = sizes, sizes.shape

    def _translate(self, node: Node, outputs: Sequence[Tensor]) -> None:
        usual, self.build = _View(self.analysis), Builder()
        expected, actual = (self.analysis.translate(node, view) for view in (usual, self))
        numbers = _numbered([*expected, *actual])
        if [numbers[value] for value in expected] != [numbers[value] for value in actual]:
            raise Unsupported("it gives other elements")
        if not set(self.build.checks) <= set(usual.build.checks):
            raise Unsupported("it takes other sizes")
        for tensor, old, new in zip(outputs, expected, actual, strict=False):
            if new.shape != old.shape:
                self.shapes[tensor] = new.shape


def _flattened(shape: Shape) -> Shape:
    return shape[:1] + shape[2:]


def _numbered(results: Sequence[Value]) -> dict[Value, int]:
    """Two values get one number only if they have the same elements in row-major order."""
    numbers: dict[Value, int] = {}
    recipes: dict[Hashable, int] = {}
    for value in ir.in_order(results):
        operands = tuple(numbers[operand] for operand in value.operands)
        if isinstance(value.op, ir.Reshape | ir.Assume):
            (numbers[value],) = operands
        else:
            numbers[value] = recipes.setdefault((_work(value), operands), len(recipes))
    return numbers


def _work(value: Value) -> Hashable:
    """What is done to the operands' elements, with no more of the shapes than matters."""
    op = value.op
    if isinstance(op, ir.Map | Encode | Decimals | ParseNumbers):
        return getattr(op, "formula", op), value.dtype, product(value.shape)
    shapes = [each.shape for each in (*value.operands, value)]
    if isinstance(op, ir.Expand):
        return ir.Expand, tuple(pair for pair in zip(*shapes, strict=True) if pair != (1, 1))
    if isinstance(op, ir.MatMul) and value.operands[1].rank == 2:
        return op, shapes[1]
    if isinstance(op, ir.Concat):  # Whole blocks are joined, however they are cut into axes.
        return ir.Concat, product(value.shape[: op.axis])
    if isinstance(op, ir.Gather | ir.Reduce | ir.Softmax | ir.Slice | ir.Repeat):
        along = product(shapes[0][: op.axis]), shapes[0][op.axis], product(value.shape)
        return replace(op, axis=0), along
    return op, tuple(shapes)
