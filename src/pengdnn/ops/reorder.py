from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph, Value
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import EVERY_TYPE, Array, as_typed, axis_of, result_type, sizes
from pengdnn.ops.calls import Call, run


def reorder(
    x: object,
    axes: Sequence[int] | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """A row-major copy of x, with its axes in the order of `axes` and its elements as `dtype`.

    It reads any strides in place. A conversion to integers rounds to even and saturates.
    """
    order = tuple(axes) if isinstance(axes, Sequence) else axes
    return run((_plan, order, dtype), (x,), out)


def _plan(axes: object, dtype: DTypeLike | None, x: object) -> Call:
    array = as_typed(x, "x", EVERY_TYPE)
    axes = tuple(range(array.ndim)) if axes is None else axes
    order = tuple(axis_of(axis, array.ndim) for axis in axes) if isinstance(axes, tuple) else None
    if order is None or sorted(order) != list(range(array.ndim)):
        raise ValueError(f"axes must list each of the {array.ndim} axes of x once, not {axes!r}")
    own = DType.of(array.dtype)
    result = result_type(dtype, own, EVERY_TYPE)
    shape = tuple(array.shape[axis] for axis in order)
    units = None if array.flags.c_contiguous else tuple(s == array.itemsize for s in array.strides)
    program = programs.executable(reorder_graph, own, units, order, result)
    return Call(program, {"x": array}, shape, result)


def reorder_graph(
    own: DType, units: tuple[bool, ...] | None, order: tuple[int, ...], dtype: DType
) -> Graph:
    """`units` says which of x's strides are 1. None means that x is row-major."""
    build, rank = Builder(), len(order)
    free = sizes("stride", rank)
    steps = tuple(1 if units[axis] else free[axis] for axis in range(rank)) if units else None
    x = build.transpose(build.input("x", own, sizes("x", rank), strides=steps), order)
    return build.graph(_converted(build, x, dtype))


def _converted(build: Builder, x: Value, dtype: DType) -> Value:
    if dtype.numpy.kind in "iu" and dtype is not x.dtype:
        if x.dtype.is_float:
            x = build.apply("round", build.cast(x, DType.F32))
        elif dtype is not DType.I64:
            limits = np.iinfo(dtype.numpy.name)
            wide = build.cast(x, DType.I64 if x.dtype is DType.I64 else DType.I32)
            x = build.apply("clip", wide, limits.min, limits.max)
    return build.cast(x, dtype)
