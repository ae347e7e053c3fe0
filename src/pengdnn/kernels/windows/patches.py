"""Copies what each output pixel's window sees into a row, which makes a convolution a product.

`dense` reads the taps where they lie. This is for when it cannot: the multipliers of narrow types
want their words side by side, and a tap of a few channels is too short for a loop of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import mul

from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Shape, Size, ceil_div, if_less, maximum, minimum, product, total
from pengdnn.kernels.elementwise.bytes import runs_of
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import indices
from pengdnn.kernels.view import View, row_major
from pengdnn.kernels.windows.geometry import Range, Window, unravel
from pengdnn.targets import Target


@dataclass(frozen=True)
class Patches(Kernel):
    out: View
    """[pixels, taps x pitch]"""
    x: View
    window: Window
    space: Shape
    """The convolution's spatial sizes."""
    first_pixel: Size
    """Numbered through the whole batch."""
    pitch: Size
    """The elements for each tap. Zeros follow its channels."""

    def emit(self, code: Code) -> None:
        width, end = code.let(maximum(self.space[-1], 1)), self.first_pixel + self.out.shape[0]
        slide, length = self.window[-1], self.x.shape[-2]
        left, right = map(code.let, slide.interior(length, width))
        for line in code.loop(self.first_pixel // width, ceil_div(end, width)):
            index = unravel(code, line, (self.x.shape[0], *self.space[:-1]))
            row = code.let(line * width - self.first_pixel)
            first, last = code.let(maximum(-row, 0)), code.let(minimum(end - line * width, width))
            start = code.let(minimum(maximum(left, first), last))
            stop = code.let(maximum(minimum(right, last), start))
            # The pixels whose taps all miss the padding go together, and then the others singly.
            for part in code.loop(0, 1 + last - first - (stop - start)):
                edge = if_less(first + part - 1, start, 0, stop - start) + first + part - 1
                pixel = code.let(if_less(0, part, edge, start))
                count = code.let(if_less(0, part, 1, stop - start))
                self._copy(code, self.out.slice(0, row + pixel, count), (*index, pixel))

    def _copy(self, code: Code, rows: View, index: Shape) -> None:
        """For neighbouring pixels from `index` on, of which the same taps are inside the input."""
        x, size, (image, *pixel) = self.x, self.x.dtype.itemsize, index
        inside: list[Range] = []
        for slide, output, length in zip(self.window, pixel, x.shape[1:], strict=False):
            first, last = slide.taps_within(output, 0, length)
            inside.append((code.let(first), code.let(maximum(last - first, 0))))
        to = code.pin(rows.pointer(code))
        for _ in code.when(
            less(product(count for _, count in inside) * x.shape[-1], rows.shape[1])
        ):
            for run in runs_of(code, code.let(rows.shape[1] * size)):
                for row in code.loop(0, rows.shape[0]):
                    run.clear(to + row * rows.strides[0])

        # Taps that lie side by side both in the input and in a row are copied as one.
        slide, (first, taps) = self.window[-1], inside[-1]
        step = slide.dilation * x.strides[-2]
        gap = code.let(maximum(self.pitch, step) - minimum(x.shape[-1], step))
        inside[-1] = first, code.let(if_less(0, gap, taps, minimum(taps, 1)))
        steps = row_major(tuple(each.taps for each in self.window))
        for run in runs_of(code, code.let(if_less(0, gap, 1, taps) * x.shape[-1] * size)):
            for tap in _taps(code, inside):
                places = (s.position(i, t) for s, i, t in zip(self.window, pixel, tap, strict=True))
                source = code.pin(x.pointer(code, [image, *places]))
                goal = code.pin(to + total(map(mul, tap, steps)) * self.pitch)
                for row in code.loop(0, rows.shape[0]):
                    ahead = row * slide.stride * x.strides[-2]
                    run.copy(goal + row * rows.strides[0], source + ahead)

    def cycles(self, target: Target) -> Size:
        return self.out.shape[0] * (8 + self.out.shape[1] // target.lanes)


def _taps(code: Code, inside: list[Range]) -> Iterator[Shape]:
    """Each axis has its first tap and a count."""
    for steps in indices(code, tuple(count for _, count in inside)):
        yield tuple(first + step for (first, _), step in zip(inside, steps, strict=True))
