"""Applies rules to a graph until none matches. A rule is a function that improves a value."""

from collections import Counter
from collections.abc import Callable, Sequence

from pengdnn import ir
from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph, Value
from pengdnn.ir.builder import Builder

# Most graphs settle within ten sweeps, but a rule that enables itself may take one for each value.
_SPARE_SWEEPS = 40


class Rewriter(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.uses: Counter[Value] = Counter()

    def has_one_use(self, value: Value) -> bool:
        """May be wrongly False for a value made in this sweep. The next sweep counts it right."""
        return self.uses[value] == 1

    def remake(self, value: Value, operands: Sequence[Value]) -> Value:
        if isinstance(value.op, ir.Transpose):
            return self.transpose(operands[0], value.op.order)
        if isinstance(value.op, ir.ViewOp):
            return self.view(value.op, operands[0])
        if isinstance(value.op, ir.Input):
            return value
        return self.make(value.op, *operands)


Rule = Callable[[Rewriter, Value], Value | None]


def rewrite_graph(graph: Graph, rules: Sequence[Rule]) -> Graph:
    builder, most_sweeps = Rewriter(), _SPARE_SWEEPS + 2 * len(graph.values())
    for _ in range(most_sweeps):
        builder.uses.clear()
        consumers, made = graph.consumers(), dict[Value, Value]()
        for value in graph.values():
            new = builder.remake(value, [made[operand] for operand in value.operands])
            new = next(filter(None, (rule(builder, new) for rule in rules)), new)
            assert new.type == value.type, (value, new)
            builder.uses[new] += len(consumers[value])
            made[value] = new
        if all(made[root] is root for root in graph.roots):
            return graph
        graph = graph.remade(made)
    raise PengDNNError(
        f"the rewrite rules do not settle in {most_sweeps} sweeps, which is a fault in pengdnn"
    )
