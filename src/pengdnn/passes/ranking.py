"""Has a top-k make the scores of a product itself, a stretch at a time."""

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.places import Put
from pengdnn.ir.ops.ranking import TopK, TopKOfProduct
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import typical
from pengdnn.kernels.reductions.best import STRETCH
from pengdnn.passes.rewriting import Rewriter


def rank_while_multiplying(build: Rewriter, value: Value) -> Value | None:
    if type(value.op) is not TopK:
        return None
    functions, scores = value.operands
    put, label = list[Value](), None
    if isinstance(scores.op, Put) and not scores.op.adds and build.has_one_use(scores):
        label, (scores, *put) = scores.op.label, scores.operands
    match scores:
        case Value(ir.MatMul("packed") as product, (a, b, *_), DType.F32) if (
            a.dtype is b.dtype is DType.F32
            and isinstance(a.shape[1], int)
            and typical(scores.shape[1]) >= 4 * STRETCH
            and build.has_one_use(scores)
        ):
            op = TopKOfProduct(value.op.k, value.op.order, value.op.label, product, label)
            return build.make(op, functions, *scores.operands, *put)
    return None
