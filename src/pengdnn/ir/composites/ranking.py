"""Argmax, argmin and top-k, on a known number of floats.

Positions are counted in f32, which has the fastest comparisons and reductions.
"""

from collections.abc import Callable
from math import inf
from typing import Literal

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.composites.indexing import positions, unless
from pengdnn.ir.composites.movement import without_axis
from pengdnn.ir.value import Value
from pengdnn.jit.dtypes import DType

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
    apply, size = build.apply, _rankable(x, axis, _EXACT_IN_A_FLOAT)
    x = x if largest else apply("neg", x)
    if nan == "loses":
        x = apply("select", apply("greater", x, _LOWEST), x, _LOWEST)
    is_best = apply("equal", x, build.reduce("max", x, axis))
    if nan == "wins":  # The maximum is then NaN, and equals nothing.
        is_best = apply("or", is_best, apply("not_equal", x, x))
    places = positions(build, (size,), x.rank - axis, DType.F32)
    first = build.reduce("min", apply("select", is_best, places, size), axis)
    return build.cast(without_axis(build, first, axis), dtype)


def top_k(build: Builder, x: Value, k: int, dtype: DType, *, longest: int) -> list[Value]:
    """The k largest along the last axis, and their positions. Equals keep their order.

    A row with NaN ends the run with a misfit fault, so that the host can rank it in its own way.
    Every pair is compared, so rows of more than `longest` are refused.
    """
    apply, last = build.apply, x.rank - 1
    places = _places(build, x, k, longest)
    has_nan = build.reduce("any", apply("not_equal", x, x), last)

    def is_ahead(rival: Value, own: Value, is_earlier: Value) -> Value:
        wins_tie = apply("and", apply("equal", rival, own), is_earlier)
        return apply("or", apply("greater", rival, own), wins_tie)

    is_chosen = _chosen(build, unless(build, x, has_nan, "a row holds NaN"), places, k, is_ahead)

    def picked(candidates: Value) -> Value:
        total = build.reduce("sum", apply("select", is_chosen, candidates, 0.0), last + 1)
        return without_axis(build, total, last + 1)

    return [picked(build.insert_axis(x, last)), build.cast(picked(places), dtype)]


def top_values(build: Builder, x: Value, k: int, *, largest: bool, longest: int) -> Value:
    """The k largest or smallest along the last axis, in order. NaN is larger than any number.

    Every pair is compared, so rows of more than `longest` are refused.
    """
    apply, last = build.apply, x.rank - 1

    def is_ahead(rival: Value, own: Value, is_earlier: Value) -> Value:
        high, low = (rival, own) if largest else (own, rival)
        at_least = apply("or", apply("greater_equal", high, low), apply("not_equal", high, high))
        at_most = apply("or", apply("less_equal", high, low), apply("not_equal", low, low))
        return apply("and", at_least, apply("or", is_earlier, apply("not", at_most)))

    is_chosen = _chosen(build, x, _places(build, x, k, longest), k, is_ahead)
    candidates = apply("select", is_chosen, build.insert_axis(x, last), -inf)
    return without_axis(build, build.reduce("max", candidates, last + 1), last + 1)


def _places(build: Builder, x: Value, k: int, longest: int) -> Value:
    size = _rankable(x, x.rank - 1, longest)
    if not 0 < k <= size:
        raise Unsupported("k is out of range")
    return positions(build, (size,), 1, DType.F32)


def _chosen(
    build: Builder, x: Value, places: Value, k: int, is_ahead: Callable[..., Value]
) -> Value:
    """Flags of shape (..., k, size): whether that many elements of the row are ahead of one."""
    last = x.rank - 1
    rival, own = build.insert_axis(x, last + 1), build.insert_axis(x, last)
    is_earlier = build.apply("less", build.insert_axis(places, 1), places)
    ranks = build.reduce("sum", build.cast(is_ahead(rival, own, is_earlier), DType.F32), last)
    return build.apply("equal", ranks, positions(build, (k,), 2, DType.F32))


def _rankable(x: Value, axis: int, limit: int) -> int:
    size = x.shape[axis]
    if x.dtype is not DType.F32 or not isinstance(size, int) or not 0 < size <= limit:
        raise Unsupported(f"only a known number of floats, up to {limit}, has a kernel")
    return size
