"""Which values are known to be of modest size, whatever the request."""

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.bags import EmbeddingBag
from pengdnn.ir.ops.norms import Normalise
from pengdnn.ir.ops.pooled import PooledLookup
from pengdnn.ir.ops.sequences import Attention
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.formula import FUNCTIONS, Apply, Formula, Literal
from pengdnn.kernels.function import Growth

_LARGEST_FACTOR = 16


def is_modest(value: Value) -> bool:
    """Learned weights count as modest, and so do table rows and the layers on them.

    A number from the request does not, unless it has been through a bounded function or a norm.
    """
    return all(map(_keeps_modest, ir.in_order([value], _needs_no_modest_operands)))


def _needs_no_modest_operands(value: Value) -> bool:
    match value.op:
        case ir.Gather():
            return value.operands[0].is_static and value.dtype.is_float
        case EmbeddingBag(is_weighted=is_weighted):
            return value.operands[0].is_static and not is_weighted
        case PooledLookup(pooling) as op:
            parts = op.parts(value)
            return pooling.weights is None and bool(parts) and all(x.is_static for x in parts)
        case ir.Softmax():
            return True
        case Normalise(kind):
            return kind != "log_softmax"
        case ir.Map(Formula((*_, Apply(function)))) if FUNCTIONS[function].growth is Growth.BOUNDED:
            return True
    return value.dtype is DType.BOOL


def _keeps_modest(value: Value) -> bool:
    if _needs_no_modest_operands(value):
        return True
    match value.op:
        case ir.Input(is_weight=is_weight):
            return is_weight and value.dtype.is_float
        case ir.Map(formula):
            return all(
                FUNCTIONS[term.function].growth is Growth.MODEST
                if isinstance(term, Apply)
                else not isinstance(term, Literal) or abs(term.value) <= _LARGEST_FACTOR
                for term in formula.terms
            )
        case ir.Reduce(reducer):
            return reducer != "product"
    return isinstance(value.op, ir.ViewOp | ir.Repeat | ir.Concat | ir.MatMul | Attention)
