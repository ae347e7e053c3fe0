"""Where a window's taps fall, and what all kernels with a window share."""

from dataclasses import dataclass
from typing import TypeAlias

from pengdnn.jit.code import Code
from pengdnn.jit.size import Shape, Size, ceil_div, maximum, minimum, product, total
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Divisible
from pengdnn.kernels.view import View, row_major

Range: TypeAlias = tuple[Size, Size]
"""A start and an exclusive stop. It is empty unless the start is the smaller."""


@dataclass(frozen=True)
class Slide:
    """How a window moves along one spatial axis, which has padding `before` and `after` it."""

    taps: Size
    stride: Size
    dilation: Size
    before: Size
    after: Size

    @property
    def span(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    def position(self, output: Size, tap: Size) -> Size:
        return output * self.stride + tap * self.dilation - self.before

    def outputs(self, length: Size) -> Size:
        slack = self.before + self.after - self.span + self.stride
        is_positive = isinstance(slack, int) and slack >= 0
        return (length + slack if is_positive else maximum(length + slack, 0)) // self.stride

    def taps_within(self, output: Size, start: Size, stop: Size) -> Range:
        """Those of an output's taps whose positions are in a range."""
        first, last = (
            minimum(ceil_div(maximum(end - self.position(output, 0), 0), self.dilation), self.taps)
            for end in (start, stop)
        )
        return first, last

    def interior(self, length: Size, outputs: Size) -> Range:
        """The outputs whose taps all miss the padding."""
        first = minimum(ceil_div(maximum(self.before, 0), self.stride), outputs)
        stop = maximum(length + self.before - self.span + self.stride, 0) // self.stride
        return first, maximum(minimum(stop, outputs), first)


Window: TypeAlias = tuple[Slide, ...]


@dataclass(frozen=True)
class Windowed(Divisible):
    """out = formula(something of each window of x, operands)."""

    out: View
    x: View
    operands: tuple[View, ...]
    formula: Formula
    window: Window
    first_unit: Size
    last_unit: Size

    @property
    def taps(self) -> Shape:
        return tuple(slide.taps for slide in self.window)

    def tap_number(self, tap: Shape) -> Size:
        return total(i * step for i, step in zip(tap, row_major(self.taps), strict=True))

    def share(self, code: Code, pieces: Size) -> Range:
        """This call's part of the work. The units are one image's: no tile may change them."""
        units = self.units(code.target)
        first, last = (code.let(n * pieces // units) for n in (self.first_unit, self.last_unit))
        return first, last

    @property
    def taps_read(self) -> Size:
        return product(self.out.shape) * product(self.taps)


def unravel(code: Code, number: Size, shape: Shape) -> Shape:
    """The index of an element, from its number in row-major order."""
    index: Shape = ()
    for size in reversed(shape[1:]):
        divisor = maximum(size, 1)
        outer = code.let(number // divisor)
        number, index = outer, (code.let(number - outer * divisor), *index)
    return (number, *index)[: len(shape)]
