"""What the partitioner needs to know of a scope. Its nodes go by their names."""

from collections.abc import Container, Hashable, Sequence

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.prepare.stand_ins import StandIns
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.partition.regions import Host

# Our op costs about two of TensorFlow's small nodes to dispatch, so it must replace more.
_LEAST_WORKING_NODES = 3
_HEAVY_WORK = ("MatMul", "Einsum", "Conv", "Parse", "StringSplit", "Cross", "Loop", "TopK")


class ScopeFacts(Host[str, Tensor]):
    def __init__(self, analysis: Analysis, stand_ins: StandIns, allowed: Container[str]) -> None:
        """`allowed` are the signatures whose nodes may fuse."""
        self._analysis, self._stand_ins, self._allowed = analysis, stand_ins, allowed
        self._scope, self._nodes = analysis.scope, analysis.nodes
        self._gates = self._scope.gates()

    def predecessors(self, node: str) -> list[str]:
        return self._nodes[node].predecessors

    def reads(self, node: str) -> list[Tensor]:
        return self._nodes[node].inputs

    def makes(self, node: str) -> list[Tensor]:
        return [Tensor(node, port) for port in range(len(self._nodes[node].ports))]

    def results(self) -> dict[Tensor, str]:
        return {tensor: tensor.node for tensor in self._scope.results}

    def context(self, node: str) -> Hashable:
        """Nodes always run together if the same signatures need them, on the same branches."""
        return self._scope.signatures[node], self._gates[node]

    def objection(self, group: Sequence[str]) -> str | None:
        if not any(signature in self._allowed for signature in self._scope.signatures[group[0]]):
            return "there is no request to check its signature"
        nodes = [self._nodes[name] for name in group]
        if self._repays_a_call(nodes) or any(map(self._stand_ins.needs_a_region, nodes)):
            return None
        return "too little around it fuses to repay a call"

    def _repays_a_call(self, nodes: list[Node]) -> bool:
        results = filter(None, {self._analysis.values.get(Tensor(node.name)) for node in nodes})
        working = [value for value in results if not isinstance(value.op, ir.ViewOp | ir.Input)]
        is_heavy = any(word in node.op for node in nodes for word in _HEAVY_WORK)
        saves_a_copy = len(working) > 1 and any(isinstance(x.op, ir.Gather) for x in working)
        return is_heavy or saves_a_copy or len(working) >= _LEAST_WORKING_NODES
