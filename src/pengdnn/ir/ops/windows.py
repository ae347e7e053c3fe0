"""What convolution and pooling share: the window's arguments, and the layout of their kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeAlias, TypeVar

from pengdnn.ir import graph as ir
from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.size import Shape, Size, ceil_div, maximum, minimum
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT
from pengdnn.kernels.view import View
from pengdnn.kernels.windows import Slide, Window
from pengdnn.targets import Target

S = TypeVar("S")
Padding: TypeAlias = Literal["same"] | Sequence[tuple[Size, Size]]
MOST_SPATIAL_AXES = 3


@dataclass(frozen=True)
class WindowOp(ir.TakesPostOps, KernelOp):
    """Its input has its channels last, as the kernels read it.

    Its result may have them first until fusion is over, so that what follows becomes post-ops.
    It then turns into a transposed view, which the next window reads with no copy.
    """

    OWN_OPERANDS: ClassVar[int] = 1
    """The input and any weights. The post-ops' operands follow."""

    window: Window
    channels_first: bool

    def operand_axes(self, value: Value, axis: int) -> list[int | None] | None:
        if axis != 0:
            return None
        return [None if 0 < i < self.OWN_OPERANDS else 0 for i in range(len(value.operands))]

    def laid_out(self, build: Builder, value: Value, target: Target) -> Value | None:
        (x, *weights), rest = (
            value.operands[: self.OWN_OPERANDS],
            value.operands[self.OWN_OPERANDS :],
        )
        if self.channels_first:
            op = replace(self, channels_first=False)
            shape = image_shape(*image_parts(value.shape, True), False)
            operands = [x, *weights, *(channels_last(build, each) for each in rest)]
            result = build.make(op, operands, value.dtype, shape)
            return build.transpose(result, [0, value.rank - 1, *range(1, value.rank - 1)])
        operands = [
            with_strides(build, x, (1,)),
            *(self.weights_laid_out(build, each, target) for each in weights),
            *(with_strides(build, each, (0, 1)) for each in rest),
        ]
        return build.make(self, operands, value.dtype, value.shape)

    def weights_laid_out(self, build: Builder, weights: Value, target: Target) -> Value:
        return with_strides(build, weights, (1,))

    def common(
        self, site: Site
    ) -> tuple[View, View, tuple[View, ...], Formula, Window, Size, Size]:
        """The fields of `Windowed`."""
        x, rest = site.operands[0], site.operands[self.OWN_OPERANDS :]
        return site.out, x, rest, self.formula, self.window, FIRST_UNIT, LAST_UNIT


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


def with_strides(build: Builder, x: Value, allowed: Shape) -> Value:
    """Copied, unless its last axis has one of these strides."""
    view = x.view(Value.plain_view)
    is_fine = view is None or view.strides[-1] in allowed or view.shape[-1] in (0, 1)
    return x if is_fine else build.copy(x)
