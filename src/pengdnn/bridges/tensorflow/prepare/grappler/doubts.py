"""Nodes that Grappler may rewrite, depending on the shapes that it knows and on what is fetched.

A session knows fewer shapes than `tf.saved_model.load` does, so no one program can match both.
"""

from collections.abc import Container, Iterator

from pengdnn.bridges.tensorflow.model.body import Node
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.model.variables import READERS
from pengdnn.bridges.tensorflow.prepare.grappler.sight import ADDITIONS, DIVISIONS, Sight
from pengdnn.bridges.tensorflow.translate.chains import SHAPE_READERS, is_sum

_TERMS = (*ADDITIONS, "Sub", "BiasAdd", "AddN")
_FACTORS = ("Mul", *DIVISIONS, "Xdivy")
_SHAPE_SOURCES = ("MatMul", "ReadVariableOp", *SHAPE_READERS)
# Adding a smaller constant first rounds away less than the check's absolute tolerance.
_LARGE_TERM = 64
_BEFORE_A_STEP = "it leads to a floor, a comparison or the like, and Grappler may rewrite it"
BY_SHAPES = f"{_BEFORE_A_STEP}, by the shapes that it knows"
_CONSTANTS = "Grappler may merge or drop its constant, which would change its result"


def left_to_grappler(scope: Scope, exact: Container[str]) -> dict[str, str]:
    """The nodes that stay, each with its reason. The nodes in `exact` lead to a step."""
    doubts = _Doubts(scope)
    left = {node.name: _CONSTANTS for node in doubts.with_odd_constants()}
    nodes, by_shapes = list(doubts.around_an_argmax()), []
    for node in doubts.on_floats(("Log", *_TERMS, *_FACTORS)):
        if node.name in exact:
            nodes += doubts.rewritten_with(node)
            by_shapes += [node.name] if doubts.depends_on_shapes(node) else []

    def sources(node: Node) -> list[str]:
        """Grappler knows nothing of a region's results, but for the rank of a MatMul's."""
        operands = (doubts.nodes[tensor.node] for tensor in node.inputs)
        return [each.name for each in operands if each.op not in _SHAPE_SOURCES]

    left |= {node.name: _BEFORE_A_STEP for node in nodes}
    left |= {node.name: BY_SHAPES for node in scope.body.walk(by_shapes, sources)}
    # Grappler merges equal nodes and then counts their readers, so equal nodes stay together.
    reasons = {doubts.merged_into.get(name): reason for name, reason in left.items()}
    return {name: reasons[first] for name, first in doubts.merged_into.items() if first in reasons}


class _Doubts(Sight):
    def __init__(self, scope: Scope) -> None:
        super().__init__(scope)
        self._learned: set[str] = set()
        """Nodes that depend on a sum or a variable."""
        for node in scope.served():
            is_source = is_sum(node) or node.op in (*READERS, "VariableV2")
            if is_source or any(tensor.node in self._learned for tensor in node.inputs):
                self._learned.add(node.name)

    def with_odd_constants(self) -> Iterator[Node]:
        """x * 0 may become 0 for an infinite x, and (x + 1e7) - 1e7 becomes x."""
        for node in self.on_floats(["Mul"]):
            if any(self.is_number(tensor, 0) for tensor in node.inputs):
                yield node
        for node in self.on_floats(_TERMS):
            for path in self._inner(node, _TERMS):
                sizes = [self._constant_size(each) for each in (node, path[-1])]
                if min(sizes) > 0 and max(sizes) > _LARGE_TERM:
                    yield from (node, *path)

    def around_an_argmax(self) -> Iterator[Node]:
        """An argmax, and the monotonic functions before it that Grappler may drop.

        Whether it drops one that has other readers depends on what is fetched. It may also turn
        other nodes into such a function first.
        """
        for node in self.on_floats(["ArgMax", "ArgMin"]):
            between = [node]
            while self._may_be_dropped((path := self.path(between[-1].inputs[0]))[-1]):
                between += path
            yield from between if len(between) > 1 else ()

    def _may_be_dropped(self, node: Node) -> bool:
        is_negation = node.op == "Sub" and self.may_equal(node.inputs[0], 0)
        may_turn = is_negation or node.op == "Pow" or self.may_be_stabilised(node)
        return may_turn or self.is_monotonic(node)

    def rewritten_with(self, node: Node) -> Iterator[Node]:
        """The node and its partners, if their last bits may change whatever the shapes."""
        for path in self._regrouped(node):
            yield from (node, *path)
        if node.op in (*DIVISIONS, "Xdivy"):
            # The reciprocal of one number is exact. That of a vector, or of a root, is not.
            *_, divisor = path = self.path(node.inputs[1])
            is_one_number = divisor.op == "Const" and not divisor.declared_shape(0).dim
            is_foreseen = is_one_number and len(path) == 1 and node.op in DIVISIONS
            is_root = divisor.op in ("Sqrt", "Pow") and self.uses[divisor.name] == 1
            if is_root or (divisor.name in self.may_fold and not is_foreseen):
                yield from (node, *path)

    def depends_on_shapes(self, node: Node) -> bool:
        """Whether its last bits change with what Grappler knows of its operands' shapes."""
        is_inverse = node.op in DIVISIONS and self.may_equal(node.inputs[0], 1)
        if is_inverse or self.may_be_stabilised(node):
            return True
        is_one_sum = node.op in _TERMS and node.name in self._learned
        return not is_one_sum and any(
            inner.op == "Pow" or not all(map(self._has_constant, (node, inner)))
            for *_, inner in self._regrouped(node)
        )

    def _regrouped(self, node: Node) -> Iterator[list[Node]]:
        """The paths to operands whose own operands may trade places with this node's.

        Constants are moved inwards. Otherwise only raw inputs are worth following: the last bits
        of a model's own sums are free anyway.
        """
        family = _TERMS if node.op in _TERMS else (*_FACTORS, "Pow")  # A cube becomes a product.
        for path in self._inner(node, family) if node.op in family else ():
            if any(map(self._has_constant, (node, path[-1]))) or node.name not in self._learned:
                yield path

    def _inner(self, node: Node, ops: Container[str]) -> Iterator[list[Node]]:
        for path in map(self.path, node.inputs):
            while path[-1].op == "Neg":  # It merges with an addition.
                path += self.path(path[-1].inputs[0])
            is_lone = all(self.uses[each.name] == 1 for each in path)
            if path[-1].op in ops and is_lone and path[-1].name not in self.may_fold:
                yield path

    def _has_constant(self, node: Node) -> bool:
        return any(tensor.node in self.may_fold for tensor in node.inputs)

    def _constant_size(self, node: Node) -> float:
        values = (value for value in map(self.constant, node.inputs) if value is not None)
        return max((float(abs(value).max(initial=0)) for value in values), default=0)
