"""Groups a graph's fusible nodes into regions, and builds the neutral graph of each."""

from collections.abc import Container, Iterable
from dataclasses import dataclass

from pengdnn.bridges.torch.translate.analysis import (
    Analysis,
    Node,
    Translation,
    handover_order,
    is_size,
)
from pengdnn.bridges.translation import Role
from pengdnn.ir import Graph
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import as_atom, symbols_in
from pengdnn.partition.regions import find_regions


@dataclass(frozen=True, eq=False)
class Region:
    graph: Graph
    tensors: list[Node]
    """The graph's first inputs."""
    sizes: list[tuple[Node, int | None]]
    """The rest: each a node that is an integer, or a tensor's node and one of its axes."""
    outputs: list[Node]


def regions_of(analysis: Analysis) -> list[Region]:
    roles = analysis.roles
    needs: dict[Node, dict[Node, None]] = {}
    hosted: list[Node] = []
    for node, role in roles.items():  # Free nodes are looked through.
        needs[node] = {}
        for operand in node.all_input_nodes:
            needs[node] |= needs[operand] if roles[operand] is Role.FREE else {operand: None}
        if role is Role.HOST:  # They keep their order, for the sake of random numbers and checks.
            needs[node] |= dict.fromkeys(hosted[-1:])
            hosted.append(node)
    solid = {node: earlier for node, earlier in needs.items() if roles[node] is not Role.FREE}
    groups = find_regions(solid, {node: None for node in solid if roles[node] is Role.FUSIBLE})

    drafts = [_translated(analysis, nodes) for nodes in groups]
    read = {node for draft in drafts for node in draft.inputs}
    read |= {operand for node in _with_free(analysis, hosted) for operand in node.all_input_nodes}
    regions = (_finished(analysis, *pair, read) for pair in zip(groups, drafts, strict=True))
    return [region for region in regions if region.outputs]


def _with_free(analysis: Analysis, nodes: Iterable[Node]) -> list[Node]:
    """The nodes and the free ones that they read, in the graph's order."""
    found = set(nodes)
    for node in reversed(analysis.roles):
        if node in found:
            found.update(n for n in node.all_input_nodes if analysis.roles[n] is Role.FREE)
    return [node for node in analysis.roles if node in found]


def _translated(analysis: Analysis, nodes: list[Node]) -> Translation:
    """Again, now with inputs wherever a tensor comes from outside."""
    draft = Translation(analysis.weights, analysis.exact)
    for node in _with_free(analysis, nodes):
        if not is_size(node):
            draft.add(node)
    return draft


def _finished(
    analysis: Analysis, nodes: list[Node], draft: Translation, read: Container[Node]
) -> Region:
    build = draft.build
    outputs = [node for node in nodes if node in read]
    results = [build.transpose(draft.value(node), handover_order(node)) for node in outputs]

    # A symbol that no input has as a plain size is passed as an integer.
    values = [*build.inputs, *(value for made in draft.results.values() for value in made)]
    used = [size for value in values for size in value.shape] + draft.sizes
    bound = {as_atom(size) for value in build.inputs for size in value.shape}
    unbound = dict.fromkeys(a for size in used for a in symbols_in(size) if a not in bound)
    for atom in unbound:
        build.input(atom.text, DType.ANY, (atom.size,))
    sizes = [analysis.origins[atom] for atom in unbound]
    return Region(build.graph(*results), draft.inputs, sizes, outputs)
