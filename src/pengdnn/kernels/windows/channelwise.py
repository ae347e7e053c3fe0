"""Windows over each channel by itself, with vectors along the channels.

A tile is a few neighbouring pixels of one line, which share their loads. Taps that would fall in
the padding are left out of the loops, so pixels at a line's ends go one at a time.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product as pairs
from math import inf
from typing import ClassVar

from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, if_less, maximum, product, typical
from pengdnn.jit.vector import Variable, Vec, constant, splat
from pengdnn.kernels.gemm.tile import Result
from pengdnn.kernels.loops import Spot, indices, strips
from pengdnn.kernels.view import View
from pengdnn.kernels.windows.geometry import Range, Windowed, unravel
from pengdnn.targets import Target

# As (pixels, vectors), widest first.
_TILES = (4, 2), (2, 4)
_VECTORS_OF_ONE_PIXEL = 4
_MOST_UNROLLED_TAPS = 7


class Channelwise(Windowed):
    NEUTRAL: ClassVar[float] = 0.0

    @abstractmethod
    def step(self, code: Code, tap: Shape, channel: Size, count: Size) -> Callable[[Vec, Vec], Vec]:
        """How a total takes in the input at a tap."""

    def completed(self, code: Code, total: Vec, pixel: Shape, taps: list[Range]) -> Vec:
        return total

    def units(self, target: Target) -> Size:
        return maximum(product(self.out.shape[1:-2]), 1)

    def cycles(self, target: Target) -> Size:
        return self.taps_read // target.lanes

    def emit(self, code: Code) -> None:
        lines, width = self.out.shape[:-2], self.out.shape[-2]
        slide, length = self.window[-1], self.x.shape[-2]
        left, right = map(code.let, slide.interior(length, width))
        for number in code.loop(*self.share(code, product(lines))):
            line = unravel(code, number, lines)
            taps = [
                _let(code, outer.taps_within(output, 0, size))
                for outer, output, size in zip(
                    self.window, line[1:], self.x.shape[1:], strict=False
                )
            ]
            done = left
            for pixels, vectors in _TILES:
                start, done = done, code.let(done + (right - done) // pixels * pixels)
                for pixel in code.loop(start, done, pixels):
                    self._tile(code, (*line, pixel), pixels, vectors, [*taps, (0, slide.taps)])
            for rest in code.loop(0, width - (done - left)):
                pixel = code.let(if_less(rest, left, rest, rest + done - left))
                inside = _let(code, slide.taps_within(pixel, 0, length))
                self._tile(code, (*line, pixel), 1, _VECTORS_OF_ONE_PIXEL, [*taps, inside])

    def _tile(self, code: Code, first: Shape, pixels: int, vectors: int, taps: list[Range]) -> None:
        """All channels of `pixels` from the `first` on, over the same `taps` for each."""
        result, slide = Result(self.out, self.formula, self.operands), self.window[-1]
        image, *outputs = first
        corner = [s.position(output, 0) for s, output in zip(self.window, outputs, strict=True)]
        source = self.x.at([image])
        for channels in strips(code, self.out.shape[-1], vectors):
            totals = [[Variable(code) for _ in range(pixels)] for _ in channels]
            for total in (total for column in totals for total in column):
                total.set(constant(code, self.NEUTRAL))
            for outer, run in _runs(code, taps):
                line = source.at(
                    [
                        p + t * s.dilation
                        for p, t, s in zip(corner, outer, self.window, strict=False)
                    ]
                )
                # In the order of the input, so that a load is dead once its neighbours have it.
                uses = sorted(
                    pairs(range(pixels), run), key=lambda use: typical(slide.position(*use))
                )
                for (channel, count), column in zip(channels, totals, strict=True):
                    for pixel, tap in uses:
                        position = slide.position(outputs[-1] + pixel, tap)
                        value = cast(
                            Spot(code, (position, channel), 1, count).load(line), DType.F32
                        )
                        step = self.step(code, (*outer, tap), channel, count)
                        column[pixel].set(step(column[pixel].get(), value))
            finished = []
            for pixel in range(pixels):
                index = (*first[:-1], first[-1] + pixel)
                for (channel, count), column in zip(channels, totals, strict=True):
                    value = self.completed(code, column[pixel].get(), index[1:], taps)
                    finished.append((Spot(code, (*index, channel), len(index), count), value))
            result.finish(finished)


@dataclass(frozen=True)
class Depthwise(Channelwise):
    weights: View
    """[taps, channels]"""

    def step(self, code: Code, tap: Shape, channel: Size, count: Size) -> Callable[[Vec, Vec], Vec]:
        weight = Spot(code, (self.tap_number(tap), channel), 1, count).load(self.weights)
        return lambda total, value: value.fma(weight, total)


class MaxPool(Channelwise):
    NEUTRAL = -inf

    def step(self, code: Code, tap: Shape, channel: Size, count: Size) -> Callable[[Vec, Vec], Vec]:
        return Vec.maximum


@dataclass(frozen=True)
class AveragePool(Channelwise):
    counts_padding: bool

    def step(self, code: Code, tap: Shape, channel: Size, count: Size) -> Callable[[Vec, Vec], Vec]:
        return Vec.__add__

    def completed(self, code: Code, total: Vec, pixel: Shape, taps: list[Range]) -> Vec:
        if self.counts_padding:
            taps = [
                slide.taps_within(output, -slide.before, length + slide.after)
                for slide, output, length in zip(self.window, pixel, self.x.shape[1:], strict=False)
            ]
        count = code.integer(product(code.let(last - first) for first, last in taps))
        return total / Vec(code, splat(code, code.ir.sitofp(count, total.value.type.element)))


def _runs(code: Code, taps: list[Range]) -> Iterator[tuple[Shape, list[Size]]]:
    """Loops over taps. Each pass has one on every outer axis, and one or all on the last."""
    *outer, (first, last) = taps
    for steps in indices(code, tuple(stop - start for start, stop in outer)):
        tap = tuple(start + step for (start, _), step in zip(outer, steps, strict=True))
        if isinstance(first, int) and isinstance(last, int) and last - first <= _MOST_UNROLLED_TAPS:
            yield tap, list(range(first, last))
        else:
            for inner in code.loop(first, last):
                yield tap, [inner]


def _let(code: Code, taps: Range) -> Range:
    return code.let(taps[0]), code.let(taps[1])
