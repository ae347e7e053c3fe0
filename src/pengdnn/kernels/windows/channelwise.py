"""Windows over each channel by itself, with vectors along the channels.

A tile is one pixel or a few neighbours on a line, by a few vectors. Taps that would fall in
the padding are left out of the loops, so pixels at a line's ends go one at a time.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product as pairs
from typing import ClassVar

from pengdnn.jit.code import Code, less
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, if_less, maximum, product, typical
from pengdnn.jit.vector import Variable, Vec, constant
from pengdnn.kernels.gemm.tile import Result
from pengdnn.kernels.loops import Spot, indices, strips
from pengdnn.kernels.view import View
from pengdnn.kernels.windows.geometry import Range, Windowed, unravel
from pengdnn.targets import Target


class Channelwise(Windowed):
    NEUTRAL: ClassVar[float] = 0.0

    @abstractmethod
    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        """Takes in the input at a tap, which is given as a place in [taps, channels]."""

    def completion(self, code: Code, pixel: Shape, taps: list[Range]) -> Callable[[Vec], Vec]:
        """What turns totals into results, in the tile that starts at `pixel`."""
        return lambda total: total

    def tile_shapes(self, target: Target) -> list[tuple[int, int]]:
        """As pixels and vectors, the most pixels first."""
        is_small = less(product(self.taps), target.tuning.large_window_taps) is True
        return [(1, target.tuning.window_vectors if is_small else target.tuning.one_pixel_vectors)]

    def prefetch(
        self, code: Code, source: View, out: View, pixels: int, channels: list[tuple[Size, Size]]
    ) -> None:
        """Comes before some channels of the tile at the start of `source` and `out`."""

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
            for pixels, vectors in self.tile_shapes(code.target):
                start, done = done, code.let(done + (right - done) // pixels * pixels)
                for pixel in code.loop(start, done, pixels):
                    self._tile(code, (*line, pixel), pixels, vectors, [*taps, (0, slide.taps)])
            for rest in code.loop(0, width - (done - left)):
                pixel = code.let(if_less(rest, left, rest, rest + done - left))
                inside = _let(code, slide.taps_within(pixel, 0, length))
                self._tile(
                    code, (*line, pixel), 1, code.target.tuning.one_pixel_vectors, [*taps, inside]
                )

    def _tile(self, code: Code, first: Shape, pixels: int, vectors: int, taps: list[Range]) -> None:
        """All channels of `pixels` from the `first` on, over the same `taps` for each."""
        out, *operands = (
            _from(code, view.at(first[:-1]), first[-1:]) for view in (self.out, *self.operands)
        )
        result, slide = Result(out, self.formula, tuple(operands)), self.window[-1]
        corner = tuple(s.position(i, 0) for s, i in zip(self.window, first[1:], strict=True))
        source = _from(code, self.x.at(first[:1]), corner)
        complete = self.completion(code, first[1:], taps)
        for channels in strips(code, out.shape[-1], vectors):
            totals = {(i, strip): Variable(code) for i in range(pixels) for strip in channels}
            for total in totals.values():
                total.set(constant(code, self.NEUTRAL))
            self.prefetch(code, source, out, pixels, channels)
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


def _from(code: Code, view: View, index: Shape) -> View:
    """Starts at `index`, with its address worked out here and not in every loop inside."""
    return replace(view, offset=code.let(view.at(index).offset))


def _runs(code: Code, taps: list[Range]) -> Iterator[tuple[Shape, list[Size]]]:
    """Loops over taps. Each iteration has one on every outer axis, and one or all on the last."""
    *outer, (first, last) = taps
    for steps in indices(code, tuple(stop - start for start, stop in outer)):
        tap = tuple(start + step for (start, _), step in zip(outer, steps, strict=True))
        if (
            isinstance(first, int)
            and isinstance(last, int)
            and last - first <= code.target.tuning.most_unrolled_taps
        ):
            yield tap, list(range(first, last))
        else:
            for inner in code.loop(first, last):
                yield tap, [inner]


def _let(code: Code, taps: Range) -> Range:
    return code.let(taps[0]), code.let(taps[1])
