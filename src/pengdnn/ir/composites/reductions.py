"""Reductions over several axes."""

from collections.abc import Collection
from math import inf

from pengdnn.ir.builder import Builder
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.value import Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.formula import BEFORE_A_STEP


def reduce_axes(build: Builder, reducer: str, x: Value, axes: Collection[int]) -> Value:
    """The axes stay, with size 1. A mean divides once, so that a whole number comes out exactly."""
    axes = sorted(axes, reverse=True)
    if reducer == "mean" and x.dtype is DType.F32 and sum(x.shape[a] != 1 for a in axes) > 1:
        count = scalar(build, product(x.shape[axis] for axis in axes), DType.F32)
        return build.apply(BEFORE_A_STEP["div"], reduce_axes(build, "sum", x, axes), count)
    for axis in axes:
        x = build.reduce(reducer, x, axis)
    return x


def logsumexp(build: Builder, x: Value, axes: Collection[int]) -> Value:
    """The axes stay, with size 1. The peak is taken out first, so that exp cannot overflow."""
    apply, peak = build.apply, reduce_axes(build, "max", x, axes)
    peak = apply("select", apply("less", apply("abs", peak), inf), peak, 0.0)
    total = reduce_axes(build, "sum", apply("exp", apply("sub", x, peak)), axes)
    return apply("add", apply("log", total), peak)
