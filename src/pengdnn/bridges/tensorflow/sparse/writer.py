"""Adds dense nodes to a graph under analysis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.analysis import Analysis
from pengdnn.bridges.tensorflow.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.sparse.listed import Entries
from pengdnn.graph import Unsupported
from pengdnn.jit.size import Shape, Size, product, symbol

Operand = Tensor | bool | int | float | bytes | list[int]


class Writer:
    """Equal nodes are added once. Those that end up unused are swept away with the rest."""

    def __init__(self, analysis: Analysis, library: Library) -> None:
        self.analysis, self._library = analysis, library
        self.stem = ""
        """The name of the node being replaced."""
        self._derived: dict[tuple[Entries | None, Tensor], Entries] = {}
        self.partitions: dict[tuple[Entries, ...], Entries] = {}
        """Subsets that are known to make up a list, each entry in just one of them."""
        self._counts: dict[Entries, Size] = {}
        self._counted: dict[Size, Entries] = {}
        self._added: dict[object, Tensor] = {}

    def derived(self, source: Entries | None, entries: Entries) -> Entries:
        """Ids and weights are pruned and filled by separate nodes, yet stay the same entries."""
        return self._derived.setdefault((source, entries.mask), entries)

    def count_of(self, entries: Entries) -> Size:
        if entries not in self._counts:
            self._counts[entries] = symbol(f"entries{len(self._counts)}")
            self._counted[self._counts[entries]] = entries
        return self._counts[entries]

    def entries_counted_by(self, count: Size) -> Entries:
        if count not in self._counted:
            raise Unsupported("not the length of a list")
        return self._counted[count]

    def shape(self, tensor: Tensor) -> Shape:
        return self.analysis.shape(tensor)

    def dtype(self, tensor: Tensor) -> int:
        return self.analysis.nodes[tensor.node].ports[tensor.port].dtype

    def constant(self, value: object, dtype: int) -> Tensor:
        proto = node_def_pb2.NodeDef(op="Const")
        proto.attr["dtype"].type = dtype
        proto.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))
        return self._add(proto, [])

    def sizes(self, numbers: Sequence[Size]) -> Tensor:
        return self.constant(np.array(numbers, np.int64), tf.int64.as_datatype_enum)

    def op(self, name: str, *operands: Operand, rank: int | None = None, **attrs: Any) -> Tensor:
        """Type attributes follow from the operands. A plain operand takes its sibling's type."""
        proto = node_def_pb2.NodeDef(op=name)
        for key, value in attrs.items():
            setattr(proto.attr[key], "b" if isinstance(value, bool) else "type", value)
        arguments = list(zip(self._library.node(proto).definition.input_arg, operands, strict=True))
        types = {a.type_attr: self.dtype(x) for a, x in arguments if isinstance(x, Tensor)}
        inputs = []
        for argument, operand in arguments:
            if not isinstance(operand, Tensor):
                fallback = tf.bool if isinstance(operand, bool) else tf.int32
                dtype = argument.type or types.get(argument.type_attr, fallback.as_datatype_enum)
                operand = self.constant(operand, dtype)
            if argument.type_attr:
                proto.attr[argument.type_attr].type = tf.as_dtype(
                    self.dtype(operand)
                ).base_dtype.as_datatype_enum
            inputs.append(operand)
        if rank is not None:
            proto.attr["_output_shapes"].list.shape.append(tf.TensorShape([None] * rank).as_proto())
        return self._add(proto, inputs)

    def like(self, node: Node, inputs: list[Tensor]) -> Tensor:
        """The same op on other inputs."""
        proto = node_def_pb2.NodeDef(op=node.op)
        for key, value in node.proto.attr.items():
            if not key.startswith("_"):
                proto.attr[key].CopyFrom(value)
        return self._add(proto, inputs)

    def concat(self, parts: list[Tensor], axis: int) -> Tensor:
        proto = node_def_pb2.NodeDef(op="ConcatV2")
        proto.attr["N"].i, proto.attr["T"].type = len(parts), self.dtype(parts[0])
        return self._add(proto, [*parts, self.constant(axis, tf.int32.as_datatype_enum)])

    def dense_shape(self, tensor: Tensor) -> Tensor:
        return self.op("Shape", tensor, out_type=tf.int64.as_datatype_enum)

    def regrid(self, x: Tensor, grid: Tensor, inner: Shape = ()) -> Tensor:
        """`x` in the shape of `grid`, followed by `inner`."""
        goal = self.shape(grid) + inner
        if self.shape(x) == goal:
            return x
        if product(self.shape(x)) != product(goal) or not all(isinstance(n, int) for n in inner):
            raise Unsupported("the grids differ")
        return self.op("Reshape", x, self.concat([self.dense_shape(grid), self.sizes(inner)], 0))

    def cut_to(self, x: Tensor, grid: Tensor) -> Tensor:
        """With its leading axes as long as those of `grid`. What lies beyond is never picked."""
        own, goal = self.shape(x), self.shape(grid)
        if own[: len(goal)] == goal:
            return x
        sizes = self.concat([self.dense_shape(grid), self.sizes([-1] * (len(own) - len(goal)))], 0)
        return self.op("Slice", x, self.sizes([0] * len(own)), sizes)

    def origin(self, sizes: Tensor) -> Tensor:
        """Before any Identity, so that nodes on equal sizes are seen to be equal."""
        node = self.analysis.nodes[sizes.node]
        is_copy = node.op == "Identity" and sizes in self.analysis.folded
        return self.origin(node.inputs[0]) if is_copy else sizes

    def masked(self, mask: Tensor, x: Tensor, otherwise: Operand) -> Tensor:
        """The mask covers the leading axes of `x`."""
        while len(self.shape(mask)) < len(self.shape(x)):
            mask = self.op("ExpandDims", mask, -1)
        return self.op("SelectV2", mask, x, otherwise)

    def _add(self, proto: Any, inputs: list[Tensor]) -> Tensor:
        key = proto.SerializeToString(deterministic=True), tuple(inputs)
        if key not in self._added:
            body = self.analysis.scope.body
            proto.name = body.unique_name(f"{self.stem}/dense/{proto.op}")
            node = body.nodes[proto.name] = self._library.node(proto)
            node.inputs = inputs
            self.analysis.visit(node)
            self._added[key] = Tensor(node.name)
        return self._added[key]
