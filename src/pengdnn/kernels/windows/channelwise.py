"""Windows over each channel by itself, with vectors along the channels.

A tile is a few neighbouring pixels of one line, which share their loads. Taps that would fall in
the padding are left out of the loops, so pixels at a line's ends go one at a time.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product as pairs
from math import inf
from typing import ClassVar

from pengdnn.jit.code import STORED_AS, Code, less
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, if_less, maximum, product, typical
from pengdnn.jit.vector import Variable, Vec, constant, splat
from pengdnn.kernels.gemm.tile import Result
from pengdnn.kernels.loops import Spot, indices, strips
from pengdnn.kernels.view import CACHE_LINE, View
from pengdnn.kernels.windows.geometry import Range, Windowed, unravel
from pengdnn.targets import Target

# On Zen 3, narrower tiles lose more by striding through memory than they gain by sharing loads.
_VECTORS = 4
_VECTORS_OF_ONE_PIXEL = 8
# With a fifth, LLVM spills on 128-bit SVE.
_MOST_PIXELS = 4
# For three weights and an input.
_SPARE_REGISTERS = 4
_MOST_UNROLLED_TAPS = 7
# On Zen 3, prefetching makes depthwise layers 1.4x as fast out of cache, and small ones slower.
_LEAST_PREFETCHED_L2S = 2
_BYTES_AHEAD = 1024
_LONGEST_PREFETCHED_STRIDE = 2


class Channelwise(Windowed):
    NEUTRAL: ClassVar[float] = 0.0

    @abstractmethod
    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        """Takes in the input at a tap, which is given as a place in [taps, channels]."""

    def completion(self, code: Code, pixel: Shape, taps: list[Range]) -> Callable[[Vec], Vec]:
        """What turns totals into results, in the tile that starts at `pixel`."""
        return lambda total: total

    def units(self, target: Target) -> Size:
        return maximum(product(self.out.shape[1:-2]), 1)

    def cycles(self, target: Target) -> Size:
        return self.taps_read // target.lanes

    def emit(self, code: Code) -> None:
        lines, width = self.out.shape[:-2], self.out.shape[-2]
        slide, length = self.window[-1], self.x.shape[-2]
        left, right = map(code.let, slide.interior(length, width))
        widest = min((code.target.registers - _SPARE_REGISTERS) // _VECTORS, _MOST_PIXELS)
        shares_loads = less(slide.stride, slide.span) is not False
        for number in code.loop(*self.share(code, product(lines))):
            line = unravel(code, number, lines)
            taps = [
                _let(code, outer.taps_within(output, 0, size))
                for outer, output, size in zip(
                    self.window, line[1:], self.x.shape[1:], strict=False
                )
            ]
            done = left
            for pixels in (widest, 2) if shares_loads else (1,):
                start, done = done, code.let(done + (right - done) // pixels * pixels)
                for pixel in code.loop(start, done, pixels):
                    self._tile(code, (*line, pixel), pixels, _VECTORS, [*taps, (0, slide.taps)])
            for rest in code.loop(0, width - (done - left)):
                pixel = code.let(if_less(rest, left, rest, rest + done - left))
                inside = _let(code, slide.taps_within(pixel, 0, length))
                self._tile(code, (*line, pixel), 1, _VECTORS_OF_ONE_PIXEL, [*taps, inside])

    def _tile(self, code: Code, first: Shape, pixels: int, vectors: int, taps: list[Range]) -> None:
        """All channels of `pixels` from the `first` on, over the same `taps` for each."""
        out, *operands = (
            _from(code, view.at(first[:-1]), first[-1:]) for view in (self.out, *self.operands)
        )
        result, slide = Result(out, self.formula, tuple(operands)), self.window[-1]
        corner = tuple(s.position(i, 0) for s, i in zip(self.window, first[1:], strict=True))
        source = _from(code, self.x.at(first[:1]), corner)
        complete = self.completion(code, first[1:], taps)
        x_bytes = code.let(product(self.x.shape) * self.x.dtype.itemsize)
        is_large = less(_LEAST_PREFETCHED_L2S * code.target.l2, x_bytes)
        for channels in strips(code, out.shape[-1], vectors):
            totals = {(i, strip): Variable(code) for i in range(pixels) for strip in channels}
            for total in totals.values():
                total.set(constant(code, self.NEUTRAL))
            for _ in code.when(pixels > 1 and is_large):
                self._prefetch(code, source, out, pixels, channels)
            for outer, run in _runs(code, taps):
                line = source.at([t * s.dilation for t, s in zip(outer, self.window, strict=False)])
                # In the order of the input, so that a load is dead once its neighbours have it.
                uses = sorted(pairs(range(pixels), run), key=lambda u: typical(slide.position(*u)))
                for (channel, count), (pixel, tap) in pairs(channels, uses):
                    position = pixel * slide.stride + tap * slide.dilation
                    value = cast(Spot(code, (position, channel), 1, count).load(line), DType.F32)
                    at = Spot(code, (self.tap_number((*outer, tap)), channel), 1, count)
                    total = totals[pixel, (channel, count)]
                    total.set(self.step(total.get(), value, at))
            result.finish(
                [
                    (Spot(code, (pixel, channel), 1, count), complete(total.get()))
                    for (pixel, (channel, count)), total in totals.items()
                ]
            )

    def _prefetch(
        self, code: Code, source: View, out: View, pixels: int, channels: list[tuple[Size, Size]]
    ) -> None:
        """These channels' share of the next tile's results, and of input that no line has read.

        Tiles hop from pixel to pixel, which a CPU does not foresee. This goes in memory's order.
        """

        def fetch(view: View, index: Shape, count: int) -> None:
            size, (first, _) = view.dtype.itemsize, channels[0]
            start = code.pin(view.pointer(code, index) + first * count + _BYTES_AHEAD // size)
            for offset in range(0, count * len(channels) * code.target.lanes, CACHE_LINE // size):
                code.prefetch(start + offset)

        fetch(out, (pixels,), pixels)
        *outer, slide = self.window
        last_line = [each.span - 1 for each in outer]
        if isinstance(slide.stride, int) and slide.stride <= _LONGEST_PREFETCHED_STRIDE:
            ahead = (pixels - 1) * slide.stride + slide.span
            fetch(source, (*last_line, ahead), pixels * slide.stride)
            if outer and outer[-1].stride != 1:
                fetch(source, (*last_line[:-1], last_line[-1] - 1, ahead), pixels * slide.stride)


@dataclass(frozen=True)
class Depthwise(Channelwise):
    weights: View
    """[taps, channels]"""

    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        return value.fma(tap.load(self.weights), total)


class MaxPool(Channelwise):
    NEUTRAL = -inf

    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        return total.maximum(value)


@dataclass(frozen=True)
class AveragePool(Channelwise):
    counts_padding: bool

    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        return total + value

    def completion(self, code: Code, pixel: Shape, taps: list[Range]) -> Callable[[Vec], Vec]:
        if self.counts_padding:
            taps = [
                slide.taps_within(output, -slide.before, length + slide.after)
                for slide, output, length in zip(self.window, pixel, self.x.shape[1:], strict=False)
            ]
        count = code.integer(product(code.let(last - first) for first, last in taps))
        divisor = Vec(code, splat(code, code.ir.sitofp(count, STORED_AS[DType.F32])))
        return lambda total: total / divisor


def _from(code: Code, view: View, index: Shape) -> View:
    """Starts at `index`, with its address worked out here and not in every loop inside."""
    return replace(view, offset=code.let(view.at(index).offset))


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
