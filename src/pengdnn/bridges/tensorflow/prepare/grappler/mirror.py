"""Grappler's rewrites that change more than a result's rounding, made on the nodes themselves."""

from collections.abc import Container
from typing import Any

from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.prepare.grappler.sight import ADDITIONS, FALLING, Sight

_OTHER_EXTREME = {"Max": "Min", "Min": "Max", "ArgMax": "ArgMin", "ArgMin": "ArgMax"}
_NEGATED = {
    "Less": "GreaterEqual",
    "GreaterEqual": "Less",
    "Greater": "LessEqual",
    "LessEqual": "Greater",
}


def mirror_rewrites(editor: "Editor") -> None:
    """Makes the rewrites that Grappler makes whatever it knows of shapes."""
    for node in editor.on_floats(["Log"]):
        if softmax := editor.private_source(node, ["Softmax"]):
            editor.replace(node, "LogSoftmax", softmax.inputs, softmax)
    # The next two spare a node that a session fetches by name, as in a TF1 model.
    scope = editor.scope
    fetched = {tensor.node for tensor in scope.results if scope.body.function is None}
    for node in (n for n in scope.served() if n.op == "LogicalNot" and n.name not in fetched):
        if test := editor.private_source(node, _NEGATED):  # This rewrite changes NaN's answer.
            editor.replace(node, _NEGATED[test.op], test.inputs, test)
    for node in (n for n in editor.on_floats(_OTHER_EXTREME) if n.name not in fetched):
        editor.take_extreme_first(node)
    editor.finish()


def stabilise_near_one(editor: "Editor", exact: Container[str]) -> None:
    """log(1 + x) and exp(x) - 1, which Grappler rewrites only where it knows the shape of x."""
    for node in (n for n in editor.on_floats(["Log", "Sub"]) if n.name not in exact):
        *_, inner = path = editor.path(node.inputs[0])
        if not all(map(editor.is_plain, path)):
            continue
        if node.op == "Sub" and inner.op == "Exp" and editor.is_number(node.inputs[1], 1):
            editor.replace(node, "Expm1", inner.inputs, inner)
        elif node.op == "Log" and inner.op in ADDITIONS:
            for x, other in inner.inputs, inner.inputs[::-1]:
                if editor.is_number(other, 1):
                    editor.replace(node, "Log1p", [x], node)
    editor.finish()


class Editor(Sight):
    def __init__(self, scope: Scope, library: Library, sealed: Container[str]) -> None:
        super().__init__(scope)
        self._sealed = sealed
        self._library, self._served_before = library, set(scope.signatures)
        self._has_edited = False

    def is_plain(self, node: Node) -> bool:
        return not (node.controls or node.name in self.scope.fed or node.name in self._sealed)

    def is_private(self, path: list[Node]) -> bool:
        """Most rewrites leave a node alone if anything else reads it."""
        return all(self.uses[node.name] == 1 and self.is_plain(node) for node in path)

    def private_source(self, node: Node, ops: Container[str]) -> Node | None:
        path = self.path(node.inputs[0])
        return path[-1] if path[-1].op in ops and self.is_private(path) else None

    def take_extreme_first(self, node: Node) -> None:
        """max(f(x)) is f(max(x)), and argmax(f(x)) is argmax(x), where f may have made ties."""
        while self.is_private(path := self.path(node.inputs[0])) and self.is_monotonic(path[-1]):
            function, operands = path[-1], [*path[-1].inputs, node.inputs[1]]
            op = _OTHER_EXTREME[node.op] if function.op in FALLING else node.op
            if op.startswith("Arg"):
                node = self.replace(node, op, operands, node)
            else:
                name = self.scope.body.unique_name(f"{node.name}/first")
                first = self.replace(node, op, operands, node, name)
                self.replace(node, function.op, [Tensor(name)], function)
                node, self.uses[name] = first, 1

    def replace(
        self, node: Node, op: str, inputs: list[Tensor], like: Node, name: str = ""
    ) -> Node:
        """A node with the result of `node`, and the attributes of `like`."""
        proto: Any = node_def_pb2.NodeDef(name=name or node.name, op=op, device=node.proto.device)
        for source, is_internal in (like, False), (node, True):
            for key in (key for key in source.proto.attr if key.startswith("_") == is_internal):
                proto.attr[key].CopyFrom(source.proto.attr[key])
        self.nodes[proto.name] = new = self._library.node(proto)
        new.inputs, new.controls = list(inputs), list(node.controls)
        self._has_edited = True
        return new

    def finish(self) -> None:
        if self._has_edited:
            self.scope.trace()
            self.scope.retired |= self._served_before - self.scope.signatures.keys()
