"""Makes the means on which a graph centres its values exact."""

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.ir.composites.reductions import reduce_axes
from pengdnn.ir.ops.moments import exact_mean
from pengdnn.jit.dtypes import DType
from pengdnn.passes.patterns import unexpanded
from pengdnn.passes.rewriting import Rewriter


def with_exact_centres(graph: Graph) -> Graph:
    """A mean that meets its own operand again, as in x - mean(x), is exact on a constant line.

    Otherwise a spelled-out norm or deviation would magnify the mean's rounding error on that line.
    """
    build, made = Rewriter(), dict[Value, Value]()
    for value in graph.values():
        made[value] = build.remake(value, [made[operand] for operand in value.operands])
    centres = {}
    for value in made.values():
        operands = value.operands if isinstance(value.op, ir.Map) else ()
        for x, other in ((a, unexpanded(b)) for a in operands for b in operands):
            axes = [a for a in range(x.rank) if other.shape[a] == 1 != x.shape[a]]
            if axes and x.dtype is DType.F32 and other.root is reduce_axes(build, "mean", x, axes):
                centres[other.root] = x, axes
    if not centres:
        return graph
    graph = graph.remade(made)
    for value in graph.values():
        if value in centres:
            x, axes = centres[value]
            made[value] = exact_mean(build, made[x], axes)
        else:
            made[value] = build.remake(value, [made[operand] for operand in value.operands])
    return graph.remade(made)
