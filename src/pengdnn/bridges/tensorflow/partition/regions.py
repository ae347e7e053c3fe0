"""Partitions a scope, and builds the neutral graph of each region."""

from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.partition.drafts import Draft
from pengdnn.bridges.tensorflow.partition.facts import ScopeFacts
from pengdnn.bridges.tensorflow.partition.originals import Originals
from pengdnn.bridges.tensorflow.prepare.stand_ins import StandIns
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.ir import Graph, Unsupported
from pengdnn.jit.size import Atom, symbols_in
from pengdnn.partition.regions import Partition
from pengdnn.partition.roles import Role


@dataclass(frozen=True)
class Region:
    nodes: list[Node]
    signatures: frozenset[str]
    graph: Graph
    inputs: list[Tensor]
    outputs: list[Tensor]
    sizes: dict[Atom, tuple[str, int]]
    """For each symbol, the node and the axis that it is the size of."""
    original: list[Node]
    """The model's own nodes that give the outputs, for requests that the graph cannot take."""
    spares: list[Tensor]
    """What the original nodes read besides `inputs`."""

    @property
    def ops(self) -> dict[str, int]:
        return dict(Counter(node.op for node in self.nodes).most_common())


def regions_of(
    analysis: Analysis, stand_ins: StandIns, allowed: Container[str]
) -> list[Region] | None:
    """Only what an `allowed` signature needs is fused. Nodes that stay get a reason.

    None means that stand-ins had to be withdrawn, and the scope needs a new analysis. So it does
    after `Severed`.
    """
    scope, roles = analysis.scope, analysis.roles
    partition = Partition(ScopeFacts(analysis, stand_ins, allowed), analysis)
    if stand_ins.withdraw_unguarded(analysis, [analysis.nodes[name] for name in partition.hosted]):
        return None
    drafts = [Draft(analysis, [analysis.nodes[n] for n in group]) for group in partition.groups]
    borders = partition.outputs(tensor for draft in drafts for tensor in draft.inputs)
    handed_out = {tensor for outputs in borders for tensor in outputs}

    def is_computed(tensor: Tensor) -> bool:
        if tensor.node in partition.fused:
            return tensor in handed_out
        return roles[tensor.node] is not Role.FREE

    regions = []
    for draft, outputs in zip(drafts, borders, strict=True):
        if outputs:
            originals = Originals(analysis, stand_ins, draft.nodes, is_computed)
            regions.append(region := _finished(draft, outputs, originals))
            once = next((n.op for n in region.original if not originals.can_run_twice(n)), None)
            used = {node.name for node in region.original} & stand_ins.tensors.keys()
            if once and stand_ins.withdraw(used, f"it depends on a {once}", scope.served()):
                return None
    return regions


def _finished(draft: Draft, outputs: list[Tensor], originals: Originals) -> Region:
    analysis, nodes = draft.analysis, draft.nodes
    results = list(map(draft.value, outputs))
    own, compiled = originals.own(outputs, draft.inputs), originals.compiled
    # A size that was read off another region's tensor holds only if that region's checks do.
    members, roles = set(nodes), analysis.roles
    foreign = [n for n in compiled.nodes if n not in members and roles[n.name] is Role.FUSIBLE]
    draft.build.checks += Draft(analysis, foreign).checks_of_shapes()
    for tensor in *compiled.leaves, *own.leaves:
        if tensor not in draft.inputs and not analysis.scope.is_weight(analysis.nodes[tensor.node]):
            with suppress(Unsupported):  # Its rank is unknown, so no size came from it.
                draft.require_shape(tensor)
    draft.bind_remaining_sizes()
    graph = draft.build.graph(*results, declared=[ir.Output(str(tensor)) for tensor in outputs])
    sizes = {
        atom: (draft.source(origin), analysis.shape(origin).index(atom.size))
        for value in graph.inputs
        for size in value.shape
        for atom in symbols_in(size)
        if (origin := analysis.origins.get(atom))
    }
    spares = [tensor for tensor in own.leaves if tensor not in draft.inputs]
    signatures = analysis.scope.signatures[nodes[0].name]
    return Region(nodes, signatures, graph, list(draft.inputs), outputs, sizes, own.nodes, spares)
