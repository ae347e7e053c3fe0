from collections.abc import Sequence
from itertools import groupby
from typing import Literal, TypeVar, get_args

from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.ir.composites.reductions import reduce_axes
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import FLOATS, INTEGERS, Array, as_dense, axis_of, one_of, result_type
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, finished, input_of, merged, outline

T = TypeVar("T")
Reducer = Literal["sum", "mean", "max", "min", "product"]


def reduce(
    function: Reducer,
    x: object,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Over one axis, several or by default all. Floats are combined in float32."""
    axes = tuple(axis) if isinstance(axis, list | range) else axis
    return run((_plan, function, axes, bool(keepdims), dtype), (x,), out)


def _plan(
    function: str,
    axis: int | tuple[int, ...] | None,
    keepdims: bool,
    dtype: DTypeLike | None,
    x: object,
) -> Call:
    one_of(function, "function", get_args(Reducer))
    array = as_dense(x, "x", FLOATS if function == "mean" else FLOATS + INTEGERS)
    listed = range(array.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    axes = [axis_of(each, array.ndim) for each in listed]
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis {axis} names an axis twice")
    if function in ("max", "min") and any(array.shape[each] == 0 for each in axes):
        raise ValueError(f"x has shape {array.shape}, and there is no {function} of nothing")
    own = DType.of(array.dtype)
    result = result_type(dtype, own, FLOATS if own.is_float else (own,))
    goes = tuple(each in axes for each in range(array.ndim))
    shape = _reduced(array.shape, goes, keepdims)
    source = outline(array, max(axes, default=None))
    program = programs.executable(reduce_graph, function, source, goes, keepdims, result)
    return Call(program, {"x": array}, shape, result)


def reduce_graph(
    function: str, x: Outline, goes: tuple[bool, ...], keepdims: bool, dtype: DType
) -> Graph:
    """`goes` says for each axis whether it is reduced. Neighbouring reduced axes are merged."""
    build = Builder()
    source = input_of(build, "x", x)
    result = merged(build, source, [a for a in range(1, len(goes)) if goes[a] != goes[a - 1]])
    result = build.cast(result, DType.F32) if result.dtype.is_float else result
    axes = [axis for axis, (is_reduced, _) in enumerate(groupby(goes)) if is_reduced]
    result = reduce_axes(build, function, result, axes)
    return finished(build, result, dtype, _reduced(source.shape, goes, keepdims))


def _reduced(shape: tuple[T, ...], goes: tuple[bool, ...], keepdims: bool) -> tuple[T | int, ...]:
    pairs = zip(shape, goes, strict=True)
    return tuple(1 if is_gone else size for size, is_gone in pairs if keepdims or not is_gone)
