"""Partitions an ATen graph, and builds the neutral graph of each region."""

from collections.abc import Iterable
from dataclasses import dataclass

from pengdnn.bridges.torch.translate.analysis import (
    Analysis,
    Node,
    Translation,
    handover_order,
    is_size,
)
from pengdnn.ir import Graph, Output
from pengdnn.ir.late import late_in
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbols_in
from pengdnn.partition.regions import Host, Partition
from pengdnn.partition.roles import Role
from pengdnn.partition.sizes import bind_sizes


@dataclass(frozen=True, eq=False)
class Region:
    nodes: list[Node]
    graph: Graph
    tensors: list[Node]
    """The graph's first inputs."""
    sizes: list[tuple[Node, int | None]]
    """The graph's other inputs: each an integer's node, or a tensor's node with an axis."""
    outputs: list[Node]


class _GraphFacts(Host[Node, Node]):
    """In FX a node is also the tensor that it makes, and the graph's output is a node."""

    def __init__(self, analysis: Analysis) -> None:
        self._roles = analysis.roles

    def predecessors(self, node: Node) -> Iterable[Node]:
        return self.reads(node)

    def reads(self, node: Node) -> Iterable[Node]:
        return list(node.all_input_nodes)

    def makes(self, node: Node) -> Iterable[Node]:
        return [node]

    def keeps_its_order(self, node: Node) -> bool:
        """Any of PyTorch's own nodes may draw random numbers or make a check."""
        return self._roles[node] is Role.HOST


def regions_of(analysis: Analysis) -> list[Region]:
    partition = Partition(_GraphFacts(analysis), analysis)
    drafts = [_translated(analysis, partition.with_free_operands(g)) for g in partition.groups]
    borders = partition.outputs(node for draft in drafts for node in draft.inputs)
    pairs = zip(drafts, borders, strict=True)
    return [_finished(analysis, draft, outputs) for draft, outputs in pairs if outputs]


def _translated(analysis: Analysis, nodes: list[Node]) -> Translation:
    """Translates a region's nodes again, now with inputs wherever a tensor comes from outside."""
    draft = Translation(analysis)
    for node in nodes:
        if not is_size(node) or analysis.roles[node] is Role.FUSIBLE:
            draft.add(node)
    return draft


def _finished(analysis: Analysis, draft: Translation, outputs: list[Node]) -> Region:
    build = draft.build
    results = [build.transpose(draft.value(node), handover_order(node)) for node in outputs]
    values = [*build.inputs, *(value for made in draft.results.values() for value in made)]
    used = [size for value in values for size in value.shape] + draft.sizes
    used = [atom.size for size in used for atom in symbols_in(size) if atom not in draft.measured]
    integers = bind_sizes(
        build,
        [size for size in used if not late_in([size])],
        lambda a: build.input(a.text, DType.ANY, (a.size,)),
    )
    sizes = [analysis.origins[atom] for atom in integers]
    graph = build.graph(*results, declared=[Output(node.name) for node in outputs])
    fused = [
        node
        for node in draft.results
        if node not in draft.inputs and analysis.roles[node] is Role.FUSIBLE
    ]
    return Region(fused, graph, draft.inputs, sizes, outputs)
