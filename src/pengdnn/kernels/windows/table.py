"""Where each tap of each pixel in a block of output pixels finds its channels in the input.

The micro-kernel reads the input in place through these entries, and reads one row of zeros for
all padding. An entry counts floats from that row, so 0 means padding.
"""

from dataclasses import dataclass, replace

from pengdnn.jit import memory
from pengdnn.jit.code import I64, Code, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, ceil_div, if_less, maximum, minimum, product, round_up
from pengdnn.jit.vector import Vec, constant, size_vector, vector_type
from pengdnn.kernels.loops import indices
from pengdnn.kernels.view import CACHE_LINE
from pengdnn.kernels.windows.geometry import Windowed, unravel
from pengdnn.targets import Target

_FLOATS_PER_LINE = CACHE_LINE // DType.F32.itemsize
_FLOATS_PER_ENTRY = DType.I64.itemsize // DType.F32.itemsize


@dataclass(frozen=True)
class Table:
    """A row of zeros, and then for each tap a row of entries, with room for `pixels`."""

    kernel: Windowed
    space: Shape
    """The result's spatial sizes."""
    target: Target
    pixels: int

    @property
    def floats(self) -> Size:
        entries = product(self.kernel.taps) * self._pitch
        return self._zeros + round_up(entries * _FLOATS_PER_ENTRY, _FLOATS_PER_LINE)

    @property
    def channel_stride(self) -> Size:
        x = self.kernel.x
        return 1 if x.shape[-1] == 1 else x.strides[-1]

    @property
    def _zeros(self) -> Size:
        return round_up(self.kernel.x.shape[-1] * self.channel_stride, _FLOATS_PER_LINE)

    @property
    def _pitch(self) -> int:
        """Entries are written in whole vectors, which may run past the last pixel."""
        return self.pixels + self.target.lanes

    def entry(self, start: Pointer, tap: Size, pixel: Size) -> Pointer:
        return replace(start, dtype=DType.I64) + (
            self._zeros // _FLOATS_PER_ENTRY + tap * self._pitch + pixel
        )

    def note(self, start: Pointer, tap: Size) -> Pointer:
        """A word for each tap that `fill` never reaches."""
        return self.entry(start, tap, self._pitch - 1)

    def clear(self, code: Code, start: Pointer) -> None:
        for offset in code.loop(0, self._zeros, code.target.lanes):
            memory.store(start + offset, constant(code, 0))

    def fill(self, code: Code, start: Pointer, first: Size, last: Size) -> None:
        """For the output's pixels from `first` up to `last`, numbered through the whole batch."""
        kernel, x, lanes = self.kernel, self.kernel.x, code.target.lanes
        *outer_slides, slide = kernel.window
        width = code.let(maximum(self.space[-1], 1))
        origin = _floats_between(code, start, x.pointer(code))
        numbers = Vec(code, vector_type(code, DType.I64)(list(range(lanes))), DType.I64)
        lane_positions = numbers * size_vector(code, slide.stride)
        lane_offsets = lane_positions * size_vector(code, x.strides[-2])

        for line in code.loop(first // width, ceil_div(last, width)):
            image, *outputs = unravel(code, line, (x.shape[0], *self.space[:-1]))
            skipped = code.let(first - line * width)
            pixels = code.let(maximum(skipped, 0)), code.let(minimum(last - line * width, width))
            for outer_tap in indices(code, kernel.taps[:-1]):
                source, length = x.at([image]), x.shape[-2]
                for outer, output, tap in zip(outer_slides, outputs, outer_tap, strict=True):
                    position = code.let(outer.position(output, tap))
                    length = if_less(position, 0, 0, if_less(position, source.shape[0], length, 0))
                    source = source.at([position])
                limit, offset = size_vector(code, length), code.let(origin + source.offset)
                for tap in code.loop(0, slide.taps):
                    row = code.pin(
                        self.entry(start, kernel.tap_number((*outer_tap, tap)), -skipped)
                    )
                    for pixel in code.loop(*pixels, lanes):
                        position = slide.position(pixel, tap)
                        positions = lane_positions + size_vector(code, position)
                        entries = lane_offsets + size_vector(
                            code, offset + position * x.strides[-2]
                        )
                        is_inside = (positions > -1) & (positions < limit)
                        memory.store(row + pixel, is_inside.select(entries, 0))


def _floats_between(code: Code, start: Pointer, end: Pointer) -> Size:
    first, last = (code.ir.ptrtoint(code.address(pointer), I64) for pointer in (start, end))
    return code.named(code.ir.sdiv(code.ir.sub(last, first), I64(DType.F32.itemsize)))
