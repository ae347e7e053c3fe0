import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.ir.ops import resampling
from pengdnn.ir.ops.windows import image_parts, image_shape
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense, result_type, sizes
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, input_of, outline
from pengdnn.ops.windows import PerAxis, per_axis, spatial_axes

_MODES = "nearest", "linear"
_ALIGNMENTS = "centres", "corners", "starts"


def resample(
    x: object,
    size: PerAxis,
    mode: str = "nearest",
    *,
    align: resampling.Alignment = "centres",
    channels_first: bool = False,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """x at other spatial sizes, by its "nearest" pixel or by "linear" interpolation.

    `x` is [batch, *space, channels] with 1 to 3 spatial axes. With "centres", pixels are squares
    that fill the same area before and after. With "corners" the first and the last pixels keep
    their places, and with "starts" only the first.
    """
    return run((_plan, size, mode, align, channels_first, dtype), (x,), out)


def _plan(
    size: PerAxis,
    mode: str,
    align: resampling.Alignment,
    channels_first: bool,
    dtype: DTypeLike | None,
    x: object,
) -> Call:
    array = as_dense(x, "x")
    space = per_axis(size, "size", spatial_axes(array.shape, "x"))
    for name, given, choices in ("mode", mode, _MODES), ("align", align, _ALIGNMENTS):
        if given not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {given!r}")
    batch, lengths, channels = image_parts(array.shape, channels_first)
    if 0 in lengths:
        raise ValueError(f"x has spatial sizes {lengths}, and so nothing to resample")
    result = result_type(dtype, DType.of(array.dtype))
    source = outline(array, 1 if channels_first else array.ndim - 1)
    options = source, mode == "linear", align, bool(channels_first), result
    # An empty array tells the program the new sizes, so that they compile nothing.
    inputs = {"x": array, "size": np.empty((0, *space), np.uint8)}
    shape = image_shape(batch, space, channels, channels_first)
    return Call(programs.executable(resampling_graph, *options), inputs, shape, result)


def resampling_graph(
    x: Outline, is_linear: bool, align: resampling.Alignment, channels_first: bool, dtype: DType
) -> Graph:
    build = Builder()
    source = input_of(build, "x", x)
    space = build.input("size", DType.U8, (0, *sizes("size", source.rank - 2))).shape[1:]
    y = resampling.resample(
        build, source, space, is_linear=is_linear, alignment=align, channels_first=channels_first
    )
    return build.graph(build.cast(y, dtype))
