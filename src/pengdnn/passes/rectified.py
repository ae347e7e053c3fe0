"""Finds the layers whose input comes from a ReLU, and has them skip its zeros."""

import math
from collections.abc import Sequence

from pengdnn import ir
from pengdnn.ir import TakesPostOps, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, total, typical
from pengdnn.kernels.formula import Apply, Formula, Input
from pengdnn.kernels.gemm import Blocking
from pengdnn.passes.rewriting import Rewriter
from pengdnn.targets import Target


def skip_zeros_after_relu(build: Rewriter, value: Value, target: Target) -> Value | None:
    match value:
        case Value(ir.MatMul("packed") as op, (a, Value(ir.Packed(), (w,)) as packed, *rest)) if (
            a.dtype is value.dtype is DType.F32
            and w.rank == 2
            and typical(w.shape[0]) >= target.tuning.least_skipping_depth
            and typical(w.shape[1]) >= Blocking(target, w.shape[0], w.shape[1]).group
            and is_rectified(a)
        ):
            is_finite = build.apply("less", build.apply("abs", build.cast(w, DType.F32)), math.inf)
            is_finite = build.reduce("all", build.reduce("all", is_finite, 0), 1)
            skipping = ir.RectifiedMatMul(w.shape[1], formula=op.formula)
            return build.make(skipping, a, packed, is_finite, *rest)
    return None


def is_rectified(value: Value) -> bool:
    """Whether most of it comes from a ReLU. That is only a hint, as the kernel counts the zeros."""
    return _rectified_share(value) > 0.75


def _rectified_share(value: Value) -> float:
    match value.root:
        case Value(ir.Concat(), parts, _, shape):
            inside = total(product(part.shape) for part in parts if _rectified_share(part) == 1)
            return typical(inside) / max(typical(product(shape)), 1)
        case Value(ir.Map(formula), operands):
            return _share_of_result(formula, operands)
        case Value(TakesPostOps(formula=formula)):
            return _share_of_result(formula, ())
    return 0


def _share_of_result(formula: Formula, inputs: Sequence[Value]) -> float:
    """A product, such as with a quantized layer's factors, keeps the zeros of either side."""
    factors = {len(formula.terms) - 1}
    for position, term in reversed(list(enumerate(formula.terms))):
        if position in factors and isinstance(term, Apply):
            if term.function in ("relu", "relu6"):
                return 1
            factors.update(term.arguments if term.function == "mul" else ())
    terms = (formula.terms[position] for position in factors)
    sources = [inputs[term.index] for term in terms if isinstance(term, Input) and inputs]
    layers = (x for x in sources if isinstance(x.op, ir.Concat | TakesPostOps))
    return next(map(_rectified_share, layers), 0)
