"""A region's op where it stands in its graph, for passes that give it more inputs or outputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.partition.regions import Region
from pengdnn.bridges.tensorflow.write.fallback import Fallback


class Place:
    def __init__(self, scope: Scope, node: Node, region: Region, library: Library) -> None:
        self.scope, self.node, self.library = scope, node, library
        self._fallback = Fallback(region, self._types("Tout"), library)
        self._arguments = len(region.inputs)
        """How many inputs the program takes. Only the fallback reads the rest."""

    @property
    def sources(self) -> list[str]:
        """For each of the program's inputs, its node: in the top graph, if it comes from there."""
        return list(map(self._source, self.node.inputs[: self._arguments]))

    def fill(self, programs: Sequence[bytes]) -> None:
        attributes = self.node.proto.attr
        attributes["programs"].list.s[:] = programs
        attributes["fallback"].s = self._fallback.serialized(*map(self._types, ("Tin", "Tout")))

    def read_narrow(self, table: str, dtype: Any, widen: Callable[[Any], Any]) -> None:
        """The variable of this node is to be stored as `dtype`, which `widen` undoes."""
        for position, tensor in enumerate(self.node.inputs):
            if self._source(tensor) == table:
                self._fallback.read_narrow(position, dtype, widen)

    def add_constant(self, value: object) -> Node:
        with tf.Graph().as_default():
            return self._add(tf.constant(value).op.node_def)

    def add_handle(self, attributes: Mapping[str, Any]) -> Node:
        with tf.Graph().as_default():
            return self._add(tf.raw_ops.VarHandleOp(**attributes).op.node_def)

    def add_input(self, source: Node) -> None:
        self.node.inputs.insert(self._arguments, Tensor(source.name))
        self._types("Tin").insert(self._arguments, source.ports[0].dtype)
        self._fallback.inputs.insert(self._arguments, None)
        self._arguments += 1

    def assign_new_output(self, handle: Node) -> None:
        """The op gets one more output, a vector, which goes to the variable on every run."""
        attributes, body, dtype = self.node.proto.attr, self.scope.body, handle.attr("dtype").type
        port = len(attributes["Tout"].list.type)
        attributes["Tout"].list.type.append(dtype)
        for name in "shapes", "_output_shapes":
            attributes[name].list.shape.append(tf.TensorShape([None]).as_proto())
        vars(self.node).pop("ports", None)  # Cached.
        self._fallback.add_unchanged_output(handle)

        consumers = [node for node in body.nodes.values() if self.node.name in node.predecessors]
        assign = self._add(
            tf.compat.v1.NodeDef(op="AssignVariableOp", attr={"dtype": {"type": dtype}})
        )
        assign.inputs = [Tensor(handle.name), Tensor(self.node.name, port)]
        for node in consumers:
            node.controls.append(assign.name)
        body.must_run.append(assign.name)

    def _types(self, side: str) -> Any:
        return self.node.proto.attr[side].list.type

    def _source(self, tensor: Tensor) -> str:
        return self.scope.source(self.scope.body.nodes[tensor.node]).name

    def _add(self, proto: Any) -> Node:
        proto.name = self.scope.body.unique_name(f"{self.node.name}/{proto.op}")
        self.scope.body.nodes[proto.name] = node = self.library.node(proto)
        return node
