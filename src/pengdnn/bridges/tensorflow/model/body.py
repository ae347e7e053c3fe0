"""One editable form for the top graph and for functions, which spell their edges differently."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from tensorflow.core.framework import node_def_pb2, op_def_pb2
from tensorflow.python.framework import op_def_registry

from pengdnn.errors import PengDNNError

ARGUMENT = "_Arg"
CHECKS = ("Assert", "If")
"""Fused, such a node may have no output, and is there to fail."""
CALLS = ("PartitionedCall", "StatefulPartitionedCall")


class Tensor(NamedTuple):
    node: str
    port: int = 0

    @staticmethod
    def parse(name: str) -> "Tensor":
        node, _, port = name.partition(":")
        return Tensor(node, int(port or 0))

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else self.node


class Port(NamedTuple):
    """One output of a node. Functions refer to it as node:argument:position."""

    argument: str
    position: int
    dtype: int


@dataclass(eq=False)
class Node:
    proto: Any
    """The NodeDef. Its own list of inputs is stale: use `inputs` and `controls`."""
    definition: Any
    inputs: list[Tensor] = field(default_factory=list)
    controls: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.proto.name)

    @property
    def op(self) -> str:
        return str(self.proto.op)

    @property
    def predecessors(self) -> list[str]:
        return [tensor.node for tensor in self.inputs] + self.controls

    def copy(self) -> "Node":
        """A copy with edges of its own, which shares the proto."""
        return replace(self, inputs=list(self.inputs), controls=list(self.controls))

    def attr(self, name: str) -> Any:
        """An attribute, or its default, since exporters may strip those that have the default."""
        if name in self.proto.attr:
            return self.proto.attr[name]
        return next((a.default_value for a in self.definition.attr if a.name == name), None)

    @cached_property
    def ports(self) -> list[Port]:
        ports = []
        for output in self.definition.output_arg:
            if output.type_list_attr:
                dtypes = list(self.attr(output.type_list_attr).list.type)
            else:
                count = self.attr(output.number_attr).i if output.number_attr else 1
                dtypes = [output.type or self.attr(output.type_attr).type] * count
            ports += [Port(output.name, position, dtype) for position, dtype in enumerate(dtypes)]
        return ports

    def declared_shape(self, port: int) -> Any:
        """A TensorShapeProto, or None."""
        if self.op in ("Placeholder", "PlaceholderWithDefault", "VariableV2", "VarHandleOp"):
            return self.attr("shape").shape
        if self.op == "Const":
            return self.attr("value").tensor.tensor_shape
        shapes = self.attr("_output_shapes")
        return shapes.list.shape[port] if shapes and port < len(shapes.list.shape) else None


class Library:
    """A model's functions, and the definitions of the ops that it uses."""

    def __init__(self, meta_graph: Any) -> None:
        self.functions = {f.signature.name: f for f in meta_graph.graph_def.library.function}
        self._definitions = {op.name: op for op in meta_graph.meta_info_def.stripped_op_list.op}
        self._definitions |= {name: f.signature for name, f in self.functions.items()}

    def node(self, proto: Any) -> Node:
        definition = op_def_registry.get(proto.op) or self._definitions.get(proto.op)
        if definition is None:
            raise PengDNNError(f"the model uses the op {proto.op!r}, which TensorFlow lacks")
        return Node(proto, definition)

    def references(self, top: "Body") -> Counter[str]:
        """How many nodes name each function: calls, loops and branches, in any graph."""
        protos = [node.proto for node in top.nodes.values()]
        protos += [proto for function in self.functions.values() for proto in function.node_def]
        settings = (setting for proto in protos for setting in proto.attr.values())
        return Counter(f.name for s in settings for f in (s.func, *s.list.func))

    def callee(self, node: Node) -> Any:
        """The function that a node calls, unless that must stay whole for XLA."""
        function = self.functions.get(node.attr("f").func.name) if node.op in CALLS else None
        if function is None:
            return None
        marks = (attrs.get("_XlaMustCompile") for attrs in (node.proto.attr, function.attr))
        return None if any(mark and mark.b for mark in marks) else function


@dataclass
class Body:
    nodes: dict[str, Node]
    function: Any = None
    """The FunctionDef, or None for the top graph."""
    results: list[Tensor] = field(default_factory=list)
    must_run: list[str] = field(default_factory=list)
    """A function's control outputs."""

    def unique_name(self, stem: str) -> str:
        name, number = stem, 0
        while name in self.nodes:
            number += 1
            name = f"{stem}_{number}"
        return name

    def ancestors(self, roots: Iterable[str], fed: Container[str] = ()) -> list[Node]:
        """The roots and all that they need, predecessors first. A loop is cut at its back edge."""
        return self.walk(roots, lambda node: [] if node.name in fed else node.predecessors)

    def walk(self, roots: Iterable[str], edges: Callable[[Node], list[str]]) -> list[Node]:
        seen: set[str] = set()
        order: list[Node] = []
        stack = [(name, False) for name in reversed(list(roots))]
        while stack:
            name, is_expanded = stack.pop()
            if name not in self.nodes:
                raise PengDNNError(f"the model is damaged: it refers to a missing node {name!r}")
            if is_expanded:
                order.append(self.nodes[name])
            elif name not in seen:
                seen.add(name)
                stack.append((name, True))
                for earlier in reversed(edges(self.nodes[name])):
                    if earlier in self.nodes and self.nodes[earlier].op.endswith("NextIteration"):
                        stack.insert(0, (earlier, False))
                    else:
                        stack.append((earlier, False))
        return order


def read_graph(graph: Any, library: Library) -> Body:
    body = Body({proto.name: library.node(_copy(proto)) for proto in graph.node})
    _connect(body, Tensor.parse)
    return body


def write_graph(body: Body, graph: Any) -> None:
    del graph.node[:]
    graph.node.extend(_disconnected(node, str) for node in body.nodes.values())


def read_function(function: Any, library: Library) -> Body:
    body = Body({}, function, must_run=sorted(function.control_ret.values()))
    for position, argument in enumerate(function.signature.input_arg):
        proto = node_def_pb2.NodeDef(name=argument.name, op=ARGUMENT)
        if position in function.arg_attr:
            proto.attr.MergeFrom(function.arg_attr[position].attr)
        body.nodes[argument.name] = Node(proto, op_def_pb2.OpDef(output_arg=[argument]))
    body.nodes |= {proto.name: library.node(_copy(proto)) for proto in function.node_def}

    def parse(name: str) -> Tensor:
        node, *port = name.split(":")
        if not port or node not in body.nodes:
            return Tensor(node)
        ports = [(p.argument, str(p.position)) for p in body.nodes[node].ports]
        return Tensor(node, ports.index((port[0], port[1] if len(port) > 1 else "0")))

    _connect(body, parse)
    body.results = [parse(function.ret[output.name]) for output in function.signature.output_arg]
    return body


def write_function(body: Body, function: Any) -> None:
    def spell(tensor: Tensor) -> str:
        node = body.nodes[tensor.node]
        port = node.ports[tensor.port]
        return node.name if node.op == ARGUMENT else f"{node.name}:{port.argument}:{port.position}"

    nodes = [n for n in body.nodes.values() if n.op != ARGUMENT]
    del function.node_def[:]
    function.node_def.extend(_disconnected(node, spell) for node in nodes)
    for output, tensor in zip(function.signature.output_arg, body.results, strict=True):
        function.ret[output.name] = spell(tensor)
    function.control_ret.clear()
    function.control_ret.update({name: name for name in body.must_run})
    function.signature.control_output[:] = sorted(set(body.must_run))
    function.signature.is_stateful |= any(node.definition.is_stateful for node in nodes)


def _copy(proto: Any) -> Any:
    copy = node_def_pb2.NodeDef()
    copy.CopyFrom(proto)
    return copy


def _connect(body: Body, parse: Callable[[str], Tensor]) -> None:
    for node in body.nodes.values():
        node.inputs = [parse(name) for name in node.proto.input if not name.startswith("^")]
        node.controls = [name[1:] for name in node.proto.input if name.startswith("^")]


def _disconnected(node: Node, spell: Callable[[Tensor], str]) -> Any:
    controls = (f"^{name}" for name in dict.fromkeys(node.controls))
    node.proto.input[:] = [*map(spell, node.inputs), *controls]
    return node.proto
