"""Which inputs are ids, so that a made-up request stays within the tables."""

from pengdnn import ir
from pengdnn.bridges.tensorflow.translate.analysis import Analysis


def id_limits(analysis: Analysis) -> dict[str, int]:
    """By the top graph's input node: the rows of the smallest table that it indexes."""
    sources = {value: tensor.node for tensor, value in reversed(analysis.values.items())}
    limits: dict[str, int] = {}
    for value in ir.in_order(analysis.values.values()):
        if isinstance(value.op, ir.Gather):
            table, ids = value.operands
            rows = table.shape[value.op.axis]
            for leaf in ir.in_order([ids]):
                if isinstance(leaf.op, ir.Input) and isinstance(rows, int):
                    name = analysis.scope.source(analysis.nodes[sources[leaf]]).name
                    limits[name] = min(rows, limits.get(name, rows))
    return limits
