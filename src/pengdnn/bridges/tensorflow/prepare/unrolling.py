"""Writes out loops of a known length, such as a GRU over a padded history, so that they fuse."""

import operator
from collections.abc import Container
from copy import deepcopy

from pengdnn.bridges.tensorflow.model.body import ARGUMENT, Body, Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.inlining import has_v1_control_flow, read_inlined
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.prepare.new_nodes import Writer
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.translate.ops import Call
from pengdnn.bridges.tensorflow.translate.reasons import Refusals, Unfollowed, blamed
from pengdnn.ir import Unsupported
from pengdnn.partition.roles import Role

_LOOPS = ("While", "StatelessWhile")
_V1_LOOPS = ("Enter", "Exit", "LoopCond", "NextIteration")
_LISTS = tuple(f"TensorList{op}" for op in ("Reserve", "FromTensor", "SetItem", "GetItem", "Stack"))
_COMPARISONS = {"Less": operator.lt, "LessEqual": operator.le, "Greater": operator.gt}
_MOST_NODES = 10_000  # For one loop. Compiling takes time in proportion.


def unroll(scope: Scope, library: Library, allowed: Container[str]) -> None:
    """Edits a function's scope. A loop stays unless every node of every step can fuse."""
    served = scope.served()
    if obstacle := _obstacle(scope, allowed):
        scope.refusals |= {node.name: obstacle for node in served if node.op in _LOOPS + _V1_LOOPS}
    if obstacle or not any(node.op in _LOOPS for node in served):
        return
    unroller = _Unroller(scope, library)
    for node in served:
        unroller.visit(node)
    scope.results[:] = map(unroller.follow, scope.results)
    scope.body.must_run = [name for name in scope.body.must_run if name in scope.body.nodes]
    scope.trace()
    unroller.refusals.blame_readers(unroller.followed)


def _obstacle(scope: Scope, allowed: Container[str]) -> str:
    if scope.body.function is None:
        return "only a TF2 loop in a function is written out"
    if has_v1_control_flow(scope.body):
        return "its function has TF1 control flow"
    is_checked = any(signature in allowed for signature in scope.entries)
    return "" if is_checked else "there is no request to check its signature"


class _Unroller:
    def __init__(self, scope: Scope, library: Library) -> None:
        self._scope, self._library, self._nodes = scope, library, scope.body.nodes
        self._analysis = Analysis(scope)
        self._moved: dict[Tensor, Tensor] = {}
        self._lists: dict[Tensor, list[Tensor | None]] = {}
        """The items of each TensorList, or None for one that was never set."""
        self._write = Writer(self._analysis, library)
        self.refusals, self.followed = Refusals(scope, _LOOPS + _LISTS), set[str]()

    def follow(self, tensor: Tensor) -> Tensor:
        return self._moved.get(tensor, tensor)

    def visit(self, node: Node) -> bool:
        """Returns whether the node can fuse or be dropped, so that TensorFlow need not run it."""
        node.inputs = list(map(self.follow, node.inputs))
        node.controls = [name for name in node.controls if name in self._nodes]
        self._analysis.visit(node)
        try:
            if node.op in _LOOPS + _LISTS:
                if node.controls:
                    raise Unsupported("it waits for an effect, such as an assertion")
                (self._unroll if node.op in _LOOPS else self._follow_list)(node)
                self.followed.add(node.name)
                return True
        except Unsupported as refusal:
            self.refusals.note(node, refusal)
        if node.op == "Identity" and node.inputs[0] in self._lists and not node.controls:
            self._moved[Tensor(node.name)] = node.inputs[0]
            return True
        return node.op == "Const" or self._analysis.roles[node.name] is not Role.HOST

    def _unroll(self, loop: Node) -> None:
        condition, step = (
            read_inlined(self._library.functions[loop.attr(name).func.name], self._library)
            for name in ("cond", "body")
        )
        state, before = loop.inputs, set(self._nodes)
        try:
            while self._holds(*self._copy(condition, state, f"{loop.name}/{len(self._nodes)}")):
                state = self._copy(step, state, f"{loop.name}/{len(self._nodes)}")
                if len(self._nodes) - len(before) > _MOST_NODES:
                    raise Unsupported(f"written out, it would have over {_MOST_NODES:,} nodes")
        except Unsupported:
            for name in self._nodes.keys() - before:
                del self._nodes[name]
            self._write = Writer(self._analysis, self._library)
            raise
        self._moved |= {Tensor(loop.name, port): tensor for port, tensor in enumerate(state)}
        del self._nodes[loop.name]

    def _copy(self, function: Body, arguments: list[Tensor], stem: str) -> list[Tensor]:
        """Adds one run of a function. With no effects in it, its control edges order nothing."""
        parameters = (node.name for node in function.nodes.values() if node.op == ARGUMENT)
        given, names = dict(zip(parameters, arguments, strict=True)), dict[str, str]()

        def outer(tensor: Tensor) -> Tensor:
            return self.follow(given.get(tensor.node) or Tensor(names[tensor.node], tensor.port))

        for original in function.ancestors(function.nodes):
            if original.op not in (ARGUMENT, "NoOp"):
                node = self._library.node(deepcopy(original.proto))
                node.proto.name = self._scope.body.unique_name(f"{stem}/{original.name}")
                node.proto.attr.pop("_class", None)
                node.inputs, names[original.name] = list(map(outer, original.inputs)), node.name
                self._nodes[node.name] = node
                if self._scope.has_effect(node):
                    raise Unsupported(f"{node.op} in it has an effect, or depends on one")
                if not self.visit(node):
                    raise Unsupported(f"in it, {blamed(self._analysis, node)}")
        return list(map(outer, function.results))

    def _holds(self, condition: Tensor) -> bool:
        node = self._nodes[condition.node]
        if node.op in ("Identity", "LogicalAnd"):
            return all(map(self._holds, node.inputs))
        if node.op not in _COMPARISONS:
            raise Unsupported(f"it ends on a {node.op}, and not on a count")
        call = Call(node, self._analysis)
        try:
            return bool(_COMPARISONS[node.op](call.number(0), call.number(1)))
        except Unsupported:
            raise Unsupported("its length depends on the request") from None

    def _follow_list(self, node: Node) -> None:
        call, write, result = Call(node, self._analysis), self._write, Tensor(node.name)
        items, write.stem = self._lists.get(node.inputs[0]), node.name
        if node.op == "TensorListReserve":
            known = self._analysis.known(node.inputs[1])
            self._lists[result] = [None] * _checked_length(known if known is None else known.item())
        elif node.op == "TensorListFromTensor":
            (length, *_), x = (*call.shape(0), None), node.inputs[0]
            length = _checked_length(length)
            self._lists[result] = [
                write.op("StridedSlice", x, [i], [i + 1], [1], shrink_axis_mask=1)
                for i in range(length)
            ]
        elif node.op == "TensorListSetItem" and items and 0 <= (at := call.number(1)) < len(items):
            self._lists[result] = [*items[:at], node.inputs[2], *items[at + 1 :]]
        elif node.op == "TensorListGetItem" and items and 0 <= (at := call.number(1)) < len(items):
            self._moved[result] = _set(items[at])
        elif node.op == "TensorListStack" and items:
            rows = [write.op("ExpandDims", _set(item), 0) for item in items]
            self._moved[result] = write.concat(rows, 0)
        else:
            raise Unfollowed("its list's items are not known, or do not include this one")


def _checked_length(length: object) -> int:
    if not isinstance(length, int):
        raise Unsupported("its length depends on the request")
    if not 0 <= length <= _MOST_NODES:
        raise Unsupported(f"its length is not from 0 to {_MOST_NODES:,}")
    return length


def _set(item: Tensor | None) -> Tensor:
    if item is None:
        raise Unsupported("an item was never set")
    return item
