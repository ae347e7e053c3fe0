"""Finds the layers whose input comes from a ReLU, and has them skip its zeros."""

import math

from pengdnn import ir
from pengdnn.ir import TakesPostOps, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, total, typical
from pengdnn.kernels.formula import Apply
from pengdnn.kernels.gemm import Blocking
from pengdnn.passes.rewriting import Rewriter
from pengdnn.targets import Target


def skip_zeros_after_relu(build: Rewriter, value: Value, target: Target) -> Value | None:
    match value:
        case Value(ir.MatMul("packed") as op, (a, Value(ir.Packed(), (w,)) as packed, *rest)) if (
            a.dtype is w.dtype is value.dtype is DType.F32
            and w.rank == 2
            and typical(w.shape[0]) >= target.tuning.least_skipping_depth
            and typical(w.shape[1]) >= Blocking(target, w.shape[0], w.shape[1]).group
            and _rectified_share(a) > 0.75
        ):
            is_finite = build.apply("less", build.apply("abs", w), math.inf)
            is_finite = build.reduce("all", build.reduce("all", is_finite, 0), 1)
            skipping = ir.RectifiedMatMul(w.shape[1], formula=op.formula)
            return build.make(skipping, a, packed, is_finite, *rest)
    return None


def _rectified_share(value: Value) -> float:
    match value.root:
        case Value(ir.Concat(), parts, _, shape):
            inside = total(product(part.shape) for part in parts if _rectified_share(part) == 1)
            return typical(inside) / max(typical(product(shape)), 1)
        case Value(ir.Map(formula) | TakesPostOps(formula=formula)):
            last = formula.terms[-1]
            return float(isinstance(last, Apply) and last.function in ("relu", "relu6"))
    return 0
