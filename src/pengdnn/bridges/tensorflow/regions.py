"""Groups a scope's fusible nodes into regions, and builds the neutral graph of each."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass

from pengdnn.bridges.tensorflow.analysis import Analysis, translate
from pengdnn.bridges.tensorflow.body import Node, Tensor
from pengdnn.bridges.tensorflow.translate.call import Known
from pengdnn.bridges.translation import Role
from pengdnn.graph import Builder, Graph, Value, ir
from pengdnn.graph.regions import find_regions
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Atom, Shape, as_atom, symbols_in

# Our op costs about two of TensorFlow's small nodes to dispatch, so it must replace more.
_LEAST_WORKING_NODES = 3


@dataclass(frozen=True)
class Region:
    nodes: list[Node]
    signatures: frozenset[str]
    graph: Graph
    inputs: list[Tensor]
    outputs: list[Tensor]
    sizes: dict[Atom, tuple[str, int]]
    """For each symbol, the node and the axis that it is the size of."""

    @property
    def ops(self) -> dict[str, int]:
        return dict(Counter(node.op for node in self.nodes).most_common())


def regions_of(analysis: Analysis, allowed: Container[str]) -> list[Region]:
    """Only what an `allowed` signature needs is fused. Nodes that stay get a reason."""
    scope, roles, gates = analysis.scope, analysis.roles, analysis.scope.gates()
    needs: dict[str, dict[str, None]] = {}
    for node in scope.served():  # Free nodes are looked through.
        needs[node.name] = {}
        for name in filter(roles.__contains__, node.predecessors):
            needs[node.name] |= needs.get(name, {}) if roles[name] is Role.FREE else {name: None}
    solid = {name: earlier for name, earlier in needs.items() if roles[name] is not Role.FREE}
    # Nodes may share a region only if they always run together.
    fusible = {
        name: (scope.signatures[name], gates[name]) for name in solid if roles[name] is Role.FUSIBLE
    }

    groups = []
    for names in find_regions(solid, fusible):
        nodes = [analysis.nodes[name] for name in names]
        if not any(signature in allowed for signature in scope.signatures[names[0]]):
            analysis.reasons |= dict.fromkeys(names, "there is no request to check its signature")
        elif not _pays(analysis, nodes):
            analysis.reasons |= dict.fromkeys(names, "too little around it fuses to repay a call")
        else:
            groups.append(nodes)

    # The host also keeps whichever free nodes its own read, and so whatever those read.
    fused = {node.name for nodes in groups for node in nodes}
    roots = [name for name in solid if name not in fused] + [t.node for t in scope.results]
    kept = scope.body.walk(roots, lambda n: [] if n.name in fused else n.predecessors)
    read = {tensor for node in kept if node.name not in fused for tensor in node.inputs}
    read |= set(scope.results)
    drafts = [_Draft(analysis, nodes) for nodes in groups]
    read |= {tensor for draft in drafts for tensor in draft.inputs}
    return [region for draft in drafts if (region := draft.finish(read))]


def _pays(analysis: Analysis, nodes: list[Node]) -> bool:
    results = {analysis.values[Tensor(node.name)] for node in nodes}
    working = [value for value in results if not isinstance(value.op, ir.ViewOp | ir.Input)]
    has_product = any(word in node.op for node in nodes for word in ("MatMul", "Einsum", "Conv"))
    saves_a_copy = len(working) > 1 and any(isinstance(value.op, ir.Gather) for value in working)
    return has_product or saves_a_copy or len(working) >= _LEAST_WORKING_NODES


class _Draft:
    """Translates a region's nodes again, now with inputs wherever a tensor comes from outside."""

    def __init__(self, analysis: Analysis, nodes: list[Node]) -> None:
        self.analysis, self.nodes, self.build = analysis, nodes, Builder()
        self.inputs: list[Tensor] = []
        self._values: dict[Tensor, Value] = {}
        for node in nodes:
            self._translate(node)
        self._bind_remaining_sizes()

    def known(self, tensor: Tensor) -> Known | None:
        return self.analysis.known(tensor)

    def shape(self, tensor: Tensor) -> Shape:
        return self.analysis.shape(tensor)

    def value(self, tensor: Tensor) -> Value:
        if tensor not in self._values:
            analysis = self.analysis
            if analysis.roles[tensor.node] is Role.FREE and tensor not in analysis.folded:
                site = self.build.site
                self._translate(analysis.nodes[tensor.node])
                self.build.site = site
            else:
                self._values[tensor] = analysis.outside_value(
                    self.build, tensor, self._name(tensor)
                )
                self.inputs += [tensor] * (len(self.build.inputs) - len(self.inputs))
        return self._values[tensor]

    def finish(self, read: Container[Tensor]) -> Region | None:
        produced = (
            Tensor(node.name, port) for node in self.nodes for port in range(len(node.ports))
        )
        outputs = [tensor for tensor in produced if tensor in read]
        if not outputs:
            return None
        graph = self.build.graph(*(self._values[tensor] for tensor in outputs))
        signatures = self.analysis.scope.signatures[self.nodes[0].name]
        sizes = {
            atom: (
                self._source(self.analysis.origins[atom]),
                self.shape(self.analysis.origins[atom]).index(atom.size),
            )
            for value in graph.inputs
            for size in value.shape
            for atom in symbols_in(size)
        }
        return Region(self.nodes, signatures, graph, self.inputs, outputs, sizes)

    def _translate(self, node: Node) -> None:
        for port, value in enumerate(translate(node, self)):
            self._values[Tensor(node.name, port)] = value

    def _source(self, tensor: Tensor) -> str:
        return self.analysis.scope.source(self.analysis.nodes[tensor.node]).name

    def _name(self, tensor: Tensor) -> str:
        return f"input {len(self.inputs)} ({Tensor(self._source(tensor), tensor.port)})"

    def _bind_remaining_sizes(self) -> None:
        """A size that no input has as a plain dimension is read off the tensor it came from."""
        graph = self.build.graph(*self._values.values())
        sizes = [size for value in graph.values() for size in value.shape]
        sizes += [value.op.start for value in graph.values() if isinstance(value.op, ir.Slice)]
        sizes += [size for check in graph.checks for size in (check.actual, check.expected)]
        bound = {as_atom(size) for value in self.build.inputs for size in value.shape}
        for atom in dict.fromkeys(atom for size in sizes for atom in symbols_in(size)):
            if atom not in bound:
                origin = self.analysis.origins[atom]
                shape = self.analysis.shape(origin)
                self.build.input(self._name(origin), DType.ANY, shape)
                self.inputs.append(origin)
                bound.update(map(as_atom, shape))
