"""Partitions a scope, and builds the neutral graph of each region."""

from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.partition.facts import ScopeFacts
from pengdnn.bridges.tensorflow.partition.originals import Originals
from pengdnn.bridges.tensorflow.prepare.stand_ins import StandIns
from pengdnn.bridges.tensorflow.translate.analysis import Analysis, translate
from pengdnn.bridges.tensorflow.translate.ops.call import Known
from pengdnn.ir import Builder, Graph, Unsupported, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Atom, Shape, symbols_in
from pengdnn.partition.regions import Partition
from pengdnn.partition.roles import Role
from pengdnn.partition.sizes import bind_sizes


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

    None means that stand-ins had to be withdrawn, and the scope needs a new analysis.
    """
    scope, roles = analysis.scope, analysis.roles
    partition = Partition(ScopeFacts(analysis, stand_ins, allowed), analysis)
    if stand_ins.withdraw_unguarded(analysis, [analysis.nodes[name] for name in partition.hosted]):
        return None
    drafts = [_Draft(analysis, [analysis.nodes[n] for n in group]) for group in partition.groups]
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
            regions.append(region := draft.finish(outputs, originals))
            once = next((n.op for n in region.original if not originals.can_run_twice(n)), None)
            used = {node.name for node in region.original} & stand_ins.tensors.keys()
            if once and stand_ins.withdraw(used, f"it depends on a {once}", scope.served()):
                return None
    return regions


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
                self._translate(analysis.nodes[tensor.node])
            else:
                self._values[tensor] = analysis.outside_value(
                    self.build, tensor, self._name(tensor)
                )
                self.inputs += [tensor] * (len(self.build.inputs) - len(self.inputs))
        return self._values[tensor]

    def finish(self, outputs: list[Tensor], originals: Originals) -> Region:
        own, compiled = originals.own(outputs, self.inputs), originals.compiled
        # A size that was read off another region's tensor holds only if that region's checks do.
        members, roles = set(self.nodes), self.analysis.roles
        foreign = [n for n in compiled.nodes if n not in members and roles[n.name] is Role.FUSIBLE]
        self.build.checks += _Draft(self.analysis, foreign).build.checks
        for tensor in *compiled.leaves, *own.leaves:
            if tensor not in self.inputs and not self._is_stored(tensor):
                with suppress(Unsupported):  # Its rank is unknown, so no size came from it.
                    self._require_shape(tensor)
        self._bind_remaining_sizes()
        declared = [ir.Output(str(tensor)) for tensor in outputs]
        graph = self.build.graph(*(self._values[tensor] for tensor in outputs), declared=declared)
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
        spares = [tensor for tensor in own.leaves if tensor not in self.inputs]
        return Region(self.nodes, signatures, graph, self.inputs, outputs, sizes, own.nodes, spares)

    def _is_stored(self, tensor: Tensor) -> bool:
        return self.analysis.scope.is_weight(self.analysis.nodes[tensor.node])

    def _require_shape(self, tensor: Tensor) -> Value:
        """Makes the tensor an input, of which the program reads the shape but no element."""
        value = self.build.input(self._name(tensor), DType.ANY, self.analysis.shape(tensor))
        self.inputs.append(tensor)
        return value

    def _translate(self, node: Node) -> None:
        for port, value in enumerate(translate(node, self, self.analysis.exact)):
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
        sizes += [size for value in graph.inputs for size in value.shape]
        bind_sizes(self.build, sizes, lambda atom: self._require_shape(self.analysis.origins[atom]))
