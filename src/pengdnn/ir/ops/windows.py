"""What convolution and pooling share: the window's arguments, and the result's shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, TypeVar

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.elementwise import TakesPostOps
from pengdnn.ir.value import Axes, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, ceil_div, maximum, minimum, product
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT
from pengdnn.kernels.view import View
from pengdnn.kernels.windows import Slide, Window

S = TypeVar("S")
Padding: TypeAlias = Literal["same"] | Sequence[tuple[Size, Size]]
MOST_SPATIAL_AXES = 3


@dataclass(frozen=True)
class WindowOp(TakesPostOps):
    """Its input has its channels last, as the kernels read it.

    Its result may have them first until fusion is over, so that what follows becomes post-ops.
    It then turns into a transposed view, which the next window reads with no copy.
    """

    window: Window
    space: Shape
    """The result's spatial sizes."""
    outputs: Size
    """The result's channels."""
    channels_first: bool

    @property
    def taps(self) -> Size:
        return product(slide.taps for slide in self.window)

    def own_type(self, *operands: Value) -> Type:
        batch = operands[0].shape[0]
        return Type(DType.F32, image_shape(batch, self.space, self.outputs, self.channels_first))

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        if axis != 0:
            return None
        return [None if 0 < i < self.own_operands else 0 for i in range(len(value.operands))]

    def common(
        self, tile: Tile
    ) -> tuple[View, View, tuple[View, ...], Formula, Window, Size, Size]:
        """The fields of `Windowed`."""
        x, rest = tile.operands[0], tile.operands[self.own_operands :]
        return tile.out, x, rest, self.formula, self.window, FIRST_UNIT, LAST_UNIT


def image_shape(batch: S, space: Sequence[S], channels: S, channels_first: bool) -> tuple[S, ...]:
    return (batch, channels, *space) if channels_first else (batch, *space, channels)


def image_parts(shape: Sequence[S], channels_first: bool) -> tuple[S, tuple[S, ...], S]:
    """The batch, the spatial sizes and the channels."""
    if channels_first:
        return shape[0], tuple(shape[2:]), shape[1]
    return shape[0], tuple(shape[1:-1]), shape[-1]


def checked_input(build: Builder, x: Value, channels_first: bool) -> Value:
    """With its channels last."""
    if not x.dtype.is_float:
        raise Unsupported(f"no convolution or pooling kernel for {x.dtype.name.lower()}")
    if not 1 <= x.rank - 2 <= MOST_SPATIAL_AXES:
        raise Unsupported(f"a window needs 1 to {MOST_SPATIAL_AXES} spatial axes, not {x.rank - 2}")
    return channels_last(build, x) if channels_first else x


def place_window(
    space: Shape,
    taps: Sequence[Size],
    strides: Sequence[Size],
    dilations: Sequence[Size],
    padding: Padding,
    round_up: bool = False,
) -> tuple[Window, Shape]:
    """The window, and the spatial sizes of the result."""
    pads = [(0, 0)] * len(space) if padding == "same" else padding
    if {len(taps), len(strides), len(dilations), len(pads)} != {len(space)}:
        raise Unsupported(f"the window does not have the input's {len(space)} spatial axes")
    if any(isinstance(size, int) and size < 1 for size in (*taps, *strides, *dilations)):
        raise Unsupported("a window's sizes, strides and dilations must be positive")
    window, sizes = [], []
    for axis, (length, (before, after)) in enumerate(zip(space, pads, strict=True)):
        slide = Slide(taps[axis], strides[axis], dilations[axis], before, after)
        size = slide.outputs(length)
        if padding == "same":
            size = ceil_div(length, slide.stride)
            missing = maximum((size - 1) * slide.stride + slide.span - length, 0)
            slide = replace(slide, before=missing // 2, after=missing - missing // 2)
        elif round_up:  # As in PyTorch, no window starts past the input's end.
            overhang = minimum(after + slide.stride - 1, slide.span - 1)
            size = replace(slide, after=overhang).outputs(length)
        window.append(slide)
        sizes.append(size)
    return tuple(window), tuple(sizes)


def channels_last(build: Builder, x: Value) -> Value:
    return build.transpose(x, [0, *range(2, x.rank), 1])
