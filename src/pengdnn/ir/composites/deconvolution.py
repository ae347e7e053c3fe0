"""Transposed convolution, as ordinary ones that multiply nothing by an inserted zero.

Along an axis, the outputs that are a stride apart form a *phase*, and meet the same taps. A phase
is a convolution with those taps reversed. Neighbouring phases with one window share a convolution.
"""

from collections.abc import Sequence
from itertools import groupby
from math import gcd, prod
from typing import NamedTuple

from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.windows import checked_input
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, ceil_div, product
from pengdnn.kernels.windows import Slide

_MOST_PHASES = 4096
_MOST_CONVOLUTIONS = 64


class _Axis(NamedTuple):
    taps: int
    stride: int
    dilation: int
    cropped: Size
    """The outputs that are left out at the start."""
    inputs: Size
    outputs: Size

    @property
    def growth(self) -> Size:
        """By how many a phase's outputs outnumber the inputs."""
        return ceil_div(self.cropped % self.stride + self.outputs, self.stride) - self.inputs

    @property
    def rounds(self) -> Size:
        """A phase's outputs, as its convolution spells their count."""
        return Slide(1, 1, 1, 0, self.growth).outputs(self.inputs)

    def runs(self) -> list[tuple[Slide, list[range]]]:
        """Each window, with the taps that its phases meet."""
        step = self.stride // gcd(self.stride, self.dilation)
        phases = [range(0)] * self.stride
        for first in range(min(step, self.taps)):
            phases[first * self.dilation % self.stride] = range(first, self.taps, step)[::-1]
        return [(slide, list(run)) for slide, run in groupby(phases, self._window)]

    def _window(self, taps: range) -> Slide:
        dilation = self.dilation // gcd(self.stride, self.dilation)
        before = (
            taps[0] * self.dilation // self.stride if taps else 0
        ) - self.cropped // self.stride
        after = self.growth - before + (len(taps) - 1) * dilation
        return Slide(len(taps), 1, dilation, before, after)


def deconvolution(
    build: Builder,
    x: Value,
    weights: Value,
    space: Sequence[Size],
    *,
    strides: Sequence[Size],
    dilations: Sequence[Size],
    cropped: Sequence[Size],
    groups: Size = 1,
    channels_first: bool = False,
) -> Value:
    """The gradient for the input of a convolution with these weights, which has these spatial sizes
    and padding of `cropped` before them. In f32, whatever the operands' types."""
    x = checked_input(build, x, channels_first)
    rank = x.rank - 2
    if not weights.dtype.is_float or weights.rank != x.rank:
        raise Unsupported("a deconvolution's weights must be floats of its input's rank")
    if channels_first:
        weights = build.transpose(weights, [*range(2, x.rank), 1, 0])
    *taps, width, channels = weights.shape
    if {len(space), len(strides), len(dilations), len(cropped)} != {rank}:
        raise Unsupported(f"the window does not have the input's {rank} spatial axes")
    if not all(isinstance(n, int) and n > 0 for n in (*taps, *strides, *dilations, groups)):
        raise Unsupported("a deconvolution's window and groups must be known and positive")
    build.require(x.shape[-1], channels, "the input's channels do not fit the weights")
    build.require(channels % groups, 0, "the groups do not divide the channels, and leave")
    each = zip(taps, strides, dilations, cropped, x.shape[1:-1], space, strict=True)
    axes = [_Axis(*sizes) for sizes in each]
    if (
        prod(axis.stride for axis in axes) > _MOST_PHASES
        or prod(len(axis.runs()) for axis in axes) > _MOST_CONVOLUTIONS
    ):
        raise Unsupported("a deconvolution's strides are too long")

    # Each axis of taps is followed by one of phases.
    paired = _interleaved(taps, [1] * rank)
    filters = build.reshape(weights, (*paired, width, groups, channels // groups))
    y = _phases(build, x, filters, axes, ())
    y = build.reshape(y, (x.shape[0], *(a.rounds * a.stride for a in axes), groups * width))
    for number, axis in enumerate(axes, 1):
        y = build.slice(y, number, axis.cropped % axis.stride, axis.outputs)
    return build.transpose(y, [0, rank + 1, *range(1, rank + 1)]) if channels_first else y


def _phases(
    build: Builder, x: Value, filters: Value, axes: Sequence[_Axis], window: tuple[Slide, ...]
) -> Value:
    """[batch, (rounds, phases) for each axis, groups, outputs]. `window` has the axes so far."""
    if len(window) == len(axes):
        return _convolved(build, x, filters, window)
    at, parts = 2 * len(window), []
    for slide, run in axes[len(window)].runs():
        if slide.taps == 0:
            counts = [
                *filters.shape[1:at:2],
                len(run),
                *(a.stride for a in axes[len(window) + 1 :]),
            ]
            shape = _interleaved([axis.rounds for axis in axes], counts)
            groups_and_width = filters.shape[-2], filters.shape[-3]
            parts.append(build.constant(0, DType.F32, (x.shape[0], *shape, *groups_and_width)))
            continue
        own = [build.slice(filters, at, taps[0], len(taps), taps.step) for taps in run]
        parts.append(_phases(build, x, build.concat(own, at + 1), axes, (*window, slide)))
    return build.concat(parts, at + 2)


def _convolved(build: Builder, x: Value, filters: Value, window: tuple[Slide, ...]) -> Value:
    rank, (*paired, width, groups, depth) = len(window), filters.shape
    taps, counts, end = paired[::2], paired[1::2], 2 * rank
    filters = build.transpose(
        filters, [*range(0, end, 2), end + 2, end + 1, *range(1, end, 2), end]
    )
    y = convolution(
        build,
        x,
        build.reshape(filters, (*taps, depth, groups * product(counts) * width)),
        strides=[1] * rank,
        padding=[(slide.before, slide.after) for slide in window],
        dilations=[slide.dilation for slide in window],
        groups=groups,
    )
    y = build.reshape(y, (*y.shape[:-1], groups, *counts, width))
    order = [axis for i in range(1, rank + 1) for axis in (i, rank + 1 + i)]
    return build.transpose(y, [0, *order, rank + 1, end + 2])


def _interleaved(first: Sequence[Size], second: Sequence[Size]) -> Shape:
    return tuple(size for pair in zip(first, second, strict=True) for size in pair)
