from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.ir.ops.pooling import Kind, pool
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense, result_type
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, input_of, outline
from pengdnn.ops.windows import (
    Padding,
    PerAxis,
    Placement,
    parse_placement,
    per_axis,
    require_room,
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
    options = "max", window, stride, padding, dilation, ceil_mode, channels_first, dtype
    return run((_plan, *options), (x,), out)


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
    kind = "average_with_padding" if count_padding else "average"
    options = kind, window, stride, padding, dilation, ceil_mode, channels_first, dtype
    return run((_plan, *options), (x,), out)


def _plan(
    kind: Kind,
    window: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    dilation: PerAxis,
    ceil_mode: bool,
    channels_first: bool,
    dtype: DTypeLike | None,
    x: object,
) -> Call:
    array = as_dense(x, "x")
    taps = per_axis(window, "window", spatial_axes(array.shape, "x"))
    stride = taps if stride is None else stride
    at = parse_placement(taps, stride, padding, dilation, channels_first, ceil_mode)
    axis = 1 if channels_first else array.ndim - 1
    shape = result_shape(array.shape, at, array.shape[axis])
    result = result_type(dtype, DType.of(array.dtype))
    program = programs.executable(pooling_graph, kind, at, outline(array, axis), result)
    return Call(program, {"x": array}, shape, result)


def pooling_graph(kind: Kind, at: Placement, x: Outline, dtype: DType) -> Graph:
    build = Builder()
    source = input_of(build, "x", x)
    pooled = pool(
        build,
        kind,
        source,
        at.taps,
        strides=at.strides,
        padding=at.padding,
        dilations=at.dilations,
        channels_first=at.channels_first,
        round_up=at.round_up,
    )
    require_room(build, source, pooled, at)
    return build.graph(build.cast(pooled, dtype))
