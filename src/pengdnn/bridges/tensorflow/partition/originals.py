"""Finds the model's own nodes behind a region's outputs, and the shapes that the region rests on.

Both reach beyond the region. A size may have been read off any earlier tensor while compiling, and
a stand-in's own nodes are no longer in the graph.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pengdnn.bridges.tensorflow.model.body import CHECKS, Node, Tensor
from pengdnn.bridges.tensorflow.model.inlining import V1_CONTROL_FLOW
from pengdnn.bridges.tensorflow.prepare.stand_ins import StandIns
from pengdnn.bridges.tensorflow.translate.analysis import SOURCES, Analysis
from pengdnn.partition.roles import Role

# Up to this size a constant is copied, where Grappler can see it. A larger one is a weight.
_MOST_COPIED_BYTES = 1024


@dataclass(frozen=True)
class Ancestry:
    nodes: list[Node]
    """Predecessors first."""
    leaves: list[Tensor]
    """What they read from the rest of the graph."""


class Originals:
    def __init__(
        self,
        analysis: Analysis,
        stand_ins: StandIns,
        nodes: Sequence[Node],
        is_computed: Callable[[Tensor], bool],
    ) -> None:
        """For a region of `nodes`. `is_computed` says which other tensors exist at run time."""
        self._analysis, self._scope, self._stand_ins = analysis, analysis.scope, stand_ins
        self._members, self._is_computed = dict.fromkeys(node.name for node in nodes), is_computed
        self.compiled = _ancestry(
            list(map(Tensor, self._members)), self._is_given, self._scope.body.nodes.__getitem__
        )
        """Every node that the program was made from, including those that only gave it a size."""

    def own(self, outputs: Sequence[Tensor], inputs: Iterable[Tensor]) -> Ancestry:
        """The model's own nodes for the outputs, which are right for any shapes.

        An output that only unrolling made has no such nodes.
        """
        passed, near = set(inputs), set(self.compiled.leaves)

        def is_leaf(tensor: Tensor) -> bool:
            node = self._stand_ins.original(tensor.node)
            if self._constant(node) or tensor.node in self._stand_ins.invented:
                return False
            if node.op in SOURCES or tensor in passed:
                return True
            if tensor.node not in self._scope.signatures:
                return False
            return tensor in near or (self._is_given(tensor) and tensor.node in self._earlier)

        def node_named(name: str) -> Node:
            node = self._stand_ins.original(name)
            return self._constant(node) or node.copy()

        roots = [tensor for tensor in outputs if tensor.node not in self._stand_ins.invented]
        roots += [Tensor(name) for name in self._members if node_named(name).op in CHECKS]
        return _ancestry(roots, is_leaf, node_named)

    def can_run_twice(self, node: Node) -> bool:
        if self._analysis.roles.get(node.name, Role.HOST) is not Role.HOST or node.op == "Const":
            return True
        is_unrolled = node.name not in self._scope.body.nodes  # Only loops without effects unroll.
        return is_unrolled or not (
            node.op in V1_CONTROL_FLOW
            or node.name in self._scope.fed
            or self._scope.has_effect(self._scope.body.nodes[node.name])
        )

    def _is_given(self, tensor: Tensor) -> bool:
        return tensor.node not in self._members and self._is_computed(tensor)

    @cached_property
    def _earlier(self) -> set[str]:
        """The region's ancestors. An input from any other node could make a cycle."""
        return {node.name for node in self._scope.body.ancestors(self._members, self._scope.fed)}

    def _constant(self, node: Node) -> Node | None:
        source = self._scope.source(node)
        if source.op != "Const" or source.name in self._scope.fed:
            return None
        if source.attr("value").ByteSize() > _MOST_COPIED_BYTES:
            return None
        proto = type(source.proto)(name=node.name, op="Const", attr=source.proto.attr)
        return Node(proto, source.definition)


def _ancestry(
    roots: Sequence[Tensor], is_leaf: Callable[[Tensor], bool], node_named: Callable[[str], Node]
) -> Ancestry:
    seen, nodes = set[str](), list[Node]()
    leaves: dict[Tensor, None] = {}
    stack: list[Tensor | Node] = list(reversed(roots))
    while stack:
        item = stack.pop()
        if isinstance(item, Node):
            nodes.append(item)
        elif is_leaf(item):
            leaves[item] = None
        elif item.node not in seen:
            seen.add(item.node)
            node = node_named(item.node)
            stack += [node, *reversed(node.inputs)]
    return Ancestry(nodes, list(leaves))
