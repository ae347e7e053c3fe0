from numpy.typing import DTypeLike

from pengdnn.graph import Builder, Graph
from pengdnn.graph.operations.pooling import Kind, pool
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense, result_type, run_into, sizes
from pengdnn.ops.windows import (
    Padding,
    PerAxis,
    Placement,
    parse_placement,
    per_axis,
    result_shape,
    spatial_axes,
)


def max_pool(
    x: object,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    channels_first: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The largest element of each window, or NaN if it has one. Padding never wins.

    `x` is [batch, *space, channels] with 1 to 3 spatial axes. The stride defaults to the window.
    """
    return _pool("max", x, window, stride, padding, dilation, ceil_mode, channels_first, dtype, out)


def average_pool(
    x: object,
    window: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_padding: bool = False,
    channels_first: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """The mean of each window, like `max_pool`. Padding counts, as zeros, with `count_padding`."""
    kind: Kind = "average_with_padding" if count_padding else "average"
    return _pool(kind, x, window, stride, padding, dilation, ceil_mode, channels_first, dtype, out)


def _pool(
    kind: Kind,
    x: object,
    window: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    dilation: PerAxis,
    ceil_mode: bool,
    channels_first: bool,
    dtype: DTypeLike | None,
    out: Array | None,
) -> Array:
    array = as_dense(x, "x")
    taps = per_axis(window, "window", spatial_axes(array.shape, "x"))
    stride = taps if stride is None else stride
    at = parse_placement(taps, stride, padding, dilation, channels_first, ceil_mode)
    shape = result_shape(array.shape, at, array.shape[1 if channels_first else -1])
    takes = DType.of(array.dtype)
    gives = result_type(dtype, takes)
    program = programs.executable(pooling_graph, kind, at, takes, gives)
    return run_into(out, shape, program, {"x": array}, shape, gives)


def pooling_graph(kind: Kind, at: Placement, takes: DType, gives: DType) -> Graph:
    build = Builder()
    pooled = pool(
        build,
        kind,
        build.input("x", takes, sizes("x", len(at.taps) + 2)),
        at.taps,
        strides=at.strides,
        padding=at.padding,
        dilations=at.dilations,
        channels_first=at.channels_first,
        round_up=at.round_up,
    )
    return build.graph(build.cast(pooled, gives))
