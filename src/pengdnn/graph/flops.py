from collections.abc import Mapping

from pengdnn.graph import ir
from pengdnn.graph.ir import Graph
from pengdnn.jit.size import Atom, product, substitute, total, typical


def product_flops(graph: Graph, sizes: Mapping[Atom, int], batch: int) -> int:
    """The matrix products' operations in one run. Symbols not in `sizes` are taken for `batch`."""
    products = [v for v in graph.values() if isinstance(v.op, ir.MatMul) and not v.is_static]
    count = total(2 * product(v.shape) * v.operands[0].shape[-1] for v in products)
    return typical(substitute(count, sizes), batch)
