from collections.abc import Mapping

from pengdnn.ir import graph as ir
from pengdnn.ir.graph import Graph, Value
from pengdnn.ir.ops.convolution import Convolution, DepthwiseConvolution
from pengdnn.jit.size import Atom, Size, product, substitute, total, typical


def product_flops(graph: Graph, sizes: Mapping[Atom, int], batch: int) -> int:
    """Of products and convolutions in one run. Symbols not in `sizes` are taken for `batch`."""
    count = total(2 * product(v.shape) * _depth(v) for v in graph.values() if not v.is_static)
    return typical(substitute(count, sizes), batch)


def _depth(value: Value) -> Size:
    match value.op:
        case ir.MatMul():
            return value.operands[0].shape[-1]
        case Convolution() | DepthwiseConvolution():
            return value.operands[1].shape[0]
    return 0
