"""A region's op where it stands in its graph, for passes that give it more inputs or outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from pengdnn.bridges.tensorflow.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.scopes import Scope


@dataclass(frozen=True)
class Place:
    scope: Scope
    node: Node
    library: Library

    @property
    def sources(self) -> list[str]:
        """For each input, its node: in the top graph, where it comes from there."""
        nodes = self.scope.body.nodes
        return [self.scope.source(nodes[tensor.node]).name for tensor in self.node.inputs]

    def add_constant(self, value: object) -> Node:
        with tf.Graph().as_default():
            return self._add(tf.constant(value).op.node_def)

    def add_handle(self, attributes: Mapping[str, Any]) -> Node:
        with tf.Graph().as_default():
            return self._add(tf.raw_ops.VarHandleOp(**attributes).op.node_def)

    def add_input(self, source: Node) -> None:
        self.node.inputs.append(Tensor(source.name))
        self.node.proto.attr["Tin"].list.type.append(source.ports[0].dtype)

    def assign_new_output(self, handle: Node) -> None:
        """The op gets one more output, a vector, which goes to the variable on every run."""
        attributes, body, dtype = self.node.proto.attr, self.scope.body, handle.attr("dtype").type
        port = len(attributes["Tout"].list.type)
        attributes["Tout"].list.type.append(dtype)
        for name in "shapes", "_output_shapes":
            attributes[name].list.shape.append(tf.TensorShape([None]).as_proto())
        vars(self.node).pop("ports", None)  # Cached.

        consumers = [node for node in body.nodes.values() if self.node.name in node.predecessors]
        assign = self._add(
            tf.compat.v1.NodeDef(op="AssignVariableOp", attr={"dtype": {"type": dtype}})
        )
        assign.inputs = [Tensor(handle.name), Tensor(self.node.name, port)]
        for node in consumers:
            node.controls.append(assign.name)
        body.must_run.append(assign.name)

    def _add(self, proto: Any) -> Node:
        proto.name = self.scope.body.unique_name(f"{self.node.name}/{proto.op}")
        self.scope.body.nodes[proto.name] = node = self.library.node(proto)
        return node
