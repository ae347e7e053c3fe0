"""A region's own nodes as a function, which its op runs when a request's shapes do not fit."""

from collections.abc import Callable, Container, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import function_pb2, node_def_pb2

from pengdnn.bridges.tensorflow.model.body import (
    CHECKS,
    Body,
    Library,
    Node,
    Tensor,
    read_function,
    write_function,
)
from pengdnn.bridges.tensorflow.model.clusters import Cluster
from pengdnn.bridges.tensorflow.model.saved_model import functions_in
from pengdnn.bridges.tensorflow.model.variables import READERS
from pengdnn.bridges.tensorflow.partition.regions import Region

_NAME = "pengdnn_fallback"


class Fallback:
    """It takes all of the op's inputs, so it holds no weights."""

    def __init__(self, region: Region, types: Sequence[int], library: Library) -> None:
        """`types` are those of the outputs."""
        self._library = library
        self._functions: dict[str, Any] = {}
        self._body = Body({})
        for node in region.original:
            nodes = node.spelled_out(library) if isinstance(node, Cluster) else [node]
            own = {each.name for each in nodes}
            self._body.nodes |= {each.name: _bare(each, own) for each in nodes}
        self.inputs: list[Tensor | None] = [*region.inputs, *region.spares]
        """As the nodes know them. None is for an input that only the program reads."""
        self._outputs: list[Tensor] = []
        for tensor, value, dtype in zip(region.outputs, region.graph.outputs, types, strict=True):
            if tensor.node not in self._body.nodes:
                # Only other regions need it, and one axis too many makes them fall back too.
                zero = np.zeros((1,) * (value.rank + 1), tf.as_dtype(dtype).as_numpy_dtype)
                content = {"tensor": tf.make_tensor_proto(zero)}
                tensor = self._add("Const", [], dtype={"type": dtype}, value=content)
            self._outputs.append(tensor)

    def add_unchanged_output(self, handle: Node) -> None:
        """For an output that goes to a variable: what that holds already."""
        variable = self._add(handle.op, [], **handle.proto.attr)
        self._outputs.append(self._add("ReadVariableOp", [variable], dtype=handle.attr("dtype")))

    def read_narrow(self, position: int, dtype: Any, widen: Callable[[Any], Any]) -> None:
        """The table at this input is now stored as `dtype`."""
        traced = tf.function(widen, autograph=False)
        function = deepcopy(traced.get_concrete_function(tf.TensorSpec(None, dtype)).function_def)
        function.signature.name = f"{_NAME}_widen_{dtype.name}"
        for read in list(self._body.nodes.values()):
            if read.op in READERS and read.inputs[0] == self.inputs[position]:
                self._functions[function.signature.name] = function
                attributes = {**read.proto.attr, "dtype": {"type": dtype.as_datatype_enum}}
                rows = self._add(read.op, read.inputs, **attributes)
                self._body.nodes[read.name] = _call(read.name, function, [rows], self._library)

    def serialized(self, input_types: Sequence[int], output_types: Sequence[int]) -> bytes:
        """Behind a PartitionedCall, so that Grappler treats the nodes as it does stock ones."""
        inner, body, arguments = self._blank(f"{_NAME}_nodes", input_types, output_types)
        given = dict(zip(self.inputs, arguments, strict=True))
        for node in self._body.nodes.values():
            body.nodes[node.name] = replace(node, inputs=[given.get(t, t) for t in node.inputs])
        body.results = [given.get(tensor, tensor) for tensor in self._outputs]
        body.must_run = [node.name for node in self._body.nodes.values() if node.op in CHECKS]
        write_function(body, inner)

        outer, body, arguments = self._blank(_NAME, input_types, output_types)
        body.nodes["region"] = _call("region", inner, arguments, self._library)
        body.results = [Tensor("region", port) for port in range(len(output_types))]
        write_function(body, outer)

        functions, needed = self._library.functions | self._functions, [outer, inner]
        for function in needed:  # It grows.
            names = (name for node in function.node_def for name in functions_in(node))
            needed += [functions.pop(name) for name in names if name in functions]
        library = function_pb2.FunctionDefLibrary(function=needed)
        return bytes(library.SerializeToString(deterministic=True))

    def _blank(
        self, name: str, input_types: Sequence[int], output_types: Sequence[int]
    ) -> tuple[Any, Body, list[Tensor]]:
        function = function_pb2.FunctionDef(signature={"name": name})
        names = [self._body.unique_name(f"pengdnn_input{i}") for i in range(len(input_types))]
        for argument, dtype in zip(names, input_types, strict=True):
            function.signature.input_arg.add(name=argument, type=dtype)
        body = read_function(function, self._library)
        for position, dtype in enumerate(output_types):
            function.signature.output_arg.add(name=f"pengdnn_output{position}", type=dtype)
        return function, body, list(map(Tensor, names))

    def _add(self, op: str, inputs: list[Tensor], **attributes: Any) -> Tensor:
        name = self._body.unique_name(f"{_NAME}/{op}")
        node = self._library.node(node_def_pb2.NodeDef(name=name, op=op, attr=attributes))
        node.inputs, self._body.nodes[name] = inputs, node
        return Tensor(name)


def _bare(node: Node, frame: Container[str]) -> Node:
    """The op's own place in the graph gives the device and the order, but for that in a loop."""
    attributes = {k: v for k, v in node.proto.attr.items() if k not in ("_class", "_output_shapes")}
    proto = node_def_pb2.NodeDef(name=node.name, op=node.op, attr=attributes)
    return Node(proto, node.definition, node.inputs, [n for n in node.controls if n in frame])


def _call(name: str, function: Any, inputs: list[Tensor], library: Library) -> Node:
    signature = function.signature
    attributes = {
        "f": {"func": {"name": signature.name}},
        "Tin": {"list": {"type": [argument.type for argument in signature.input_arg]}},
        "Tout": {"list": {"type": [argument.type for argument in signature.output_arg]}},
    }
    proto = node_def_pb2.NodeDef(name=name, op="StatefulPartitionedCall", attr=attributes)
    return replace(library.node(proto), inputs=inputs)
