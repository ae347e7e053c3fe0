"""Argmax and argmin."""

from typing import Literal

from pengdnn.ir.builder import Builder
from pengdnn.ir.composites.indexing import positions
from pengdnn.ir.composites.movement import without_axis
from pengdnn.ir.value import Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import minimum

_EXACT_IN_A_FLOAT = 2**24
_LOWEST = -(2 - 2**-23) * 2**127


def position_of_extreme(
    build: Builder,
    x: Value,
    axis: int,
    dtype: DType,
    *,
    largest: bool,
    nan: Literal["wins", "loses"],
) -> Value:
    """The position of the first of the largest or smallest elements. The axis is dropped.

    If NaN wins, as in PyTorch and NumPy, the first NaN is the extreme. If it loses, as in
    TensorFlow, it ties with the worst finite float, and so does the worst infinity.
    """
    apply, size = build.apply, x.shape[axis]
    build.require(minimum(size, 1), 1, "there is nothing to rank")
    if x.dtype.is_integer:
        is_best = apply("equal", x, build.reduce("max" if largest else "min", x, axis))
        return _first(build, is_best, axis, dtype)
    x = x if largest else apply("neg", x)
    if nan == "loses":
        x = apply("select", apply("greater", x, _LOWEST), x, _LOWEST)
    is_best = apply("equal", x, build.reduce("max", x, axis))
    if nan == "wins":  # The maximum is then NaN, and equals nothing.
        is_best = apply("or", is_best, apply("not_equal", x, x))
    return _first(build, is_best, axis, dtype)


def _first(build: Builder, flags: Value, axis: int, dtype: DType) -> Value:
    """Positions are counted in f32 where they can be, which has the fastest reductions."""
    size = flags.shape[axis]
    is_short = isinstance(size, int) and size <= _EXACT_IN_A_FLOAT
    places = positions(build, (size,), flags.rank - axis, DType.F32 if is_short else DType.I64)
    chosen = build.apply("select", flags, places, _EXACT_IN_A_FLOAT if is_short else 2**62)
    return build.cast(without_axis(build, build.reduce("min", chosen, axis), axis), dtype)
