"""Adds nodes to a graph under analysis."""

from typing import Any

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.jit.size import Shape

Operand = Tensor | bool | int | float | bytes | list[int]
_FIELDS = {"bool": "b", "int": "i", "type": "type"}


class Writer:
    """Equal nodes are added once. Those that end up unused are swept away with the rest."""

    def __init__(self, analysis: Analysis, library: Library) -> None:
        self.analysis, self._library = analysis, library
        self.stem = ""
        """The name of the node being replaced."""
        self._added: dict[object, Tensor] = {}

    def shape(self, tensor: Tensor) -> Shape:
        return self.analysis.shape(tensor)

    def dtype(self, tensor: Tensor) -> int:
        return self.analysis.nodes[tensor.node].ports[tensor.port].dtype

    def constant(self, value: object, dtype: int) -> Tensor:
        proto = node_def_pb2.NodeDef(op="Const")
        proto.attr["dtype"].type = dtype
        proto.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, dtype))
        return self._add(proto, [])

    def op(self, name: str, *operands: Operand, **attrs: Any) -> Tensor:
        """Type attributes follow from the operands. A plain operand takes its sibling's type."""
        proto = node_def_pb2.NodeDef(op=name)
        definition = self._library.node(proto).definition
        for attr in definition.attr:
            if attr.name in attrs:
                setattr(proto.attr[attr.name], _FIELDS[attr.type], attrs[attr.name])
        arguments = list(zip(definition.input_arg, operands, strict=True))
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
        return self._add(proto, inputs)

    def concat(self, parts: list[Tensor], axis: int) -> Tensor:
        proto = node_def_pb2.NodeDef(op="ConcatV2")
        proto.attr["N"].i, proto.attr["T"].type = len(parts), self.dtype(parts[0])
        return self._add(proto, [*parts, self.constant(axis, tf.int32.as_datatype_enum)])

    def _add(self, proto: Any, inputs: list[Tensor]) -> Tensor:
        key = proto.SerializeToString(deterministic=True), tuple(inputs)
        if key not in self._added:
            body = self.analysis.scope.body
            proto.name = body.unique_name(f"{self.stem}/plain/{proto.op}")
            node = body.nodes[proto.name] = self._library.node(proto)
            node.inputs = inputs
            self.analysis.visit(node)
            self._added[key] = Tensor(node.name)
        return self._added[key]


def alias(name: str, model: Node, port: int, source: Tensor, library: Library) -> Node:
    """An Identity of `source`, with the type and the shape of `model`'s output."""
    node = library.node(node_def_pb2.NodeDef(name=name, op="Identity"))
    node.proto.attr["T"].type = model.ports[port].dtype
    if shape := model.declared_shape(port):
        node.proto.attr["_output_shapes"].list.shape.append(shape)
    node.inputs = [source]
    return node
