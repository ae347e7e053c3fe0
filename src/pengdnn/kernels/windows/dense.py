"""Convolution as a GEMM whose rows are output pixels, and whose K is taps by channels.

A is never formed. A tile takes any MR pixels in a row, across lines and images, and runs down
each tap's channels where they lie in the input.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul

from pengdnn.jit.code import Code, Comparison, Condition, Pointer, equal, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, ceil_div, maximum, minimum, product, round_up, total
from pengdnn.kernels.gemm import Blocking, Pack
from pengdnn.kernels.gemm.cover import tiles
from pengdnn.kernels.gemm.tile import KBlock, Panels, Result, Stretch
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import indices
from pengdnn.kernels.view import CACHE_LINE, View, collapse
from pengdnn.kernels.windows.geometry import Range, Windowed, unravel
from pengdnn.kernels.windows.table import Table
from pengdnn.targets import Target


@dataclass(frozen=True)
class PackFilters(Kernel):
    """Packs each group's columns of [taps x channels, outputs] into a row of `out`."""

    out: View
    weights: View

    def emit(self, code: Code) -> None:
        groups = self.out.shape[0]
        columns = self.weights.shape[1] // groups
        for group in code.loop(0, groups):
            Pack(self.out.at([group]), self.weights.slice(1, group * columns, columns)).emit(code)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape) // 2


@dataclass(frozen=True)
class SomeTaps:
    """Which of the filters' taps a window has, where that is not all of them in order."""

    count: Size
    """Of the filters'."""
    first: Size
    steps: Shape
    """From one tap to the next, along each axis."""


@dataclass(frozen=True)
class Dense(Windowed):
    filters: View
    """As PackFilters leaves them."""
    channels: Size
    """Of the input, in one group."""
    workspace: View | None = None
    """Room for the table."""
    space: Shape = ()
    """The spatial sizes, if `out` is a matrix that holds only the pixels from `first_pixel` on."""
    first_pixel: Size = 0
    some_taps: SomeTaps | None = None

    @property
    def groups(self) -> Size:
        return self.filters.shape[0]

    def blocking(self, target: Target) -> Blocking:
        depth = product(self.taps) * self.channels
        return Blocking(target, depth, self.out.shape[-1] // self.groups)

    def table(self, target: Target) -> Table:
        return Table(
            self,
            self.space or self.out.shape[1:-1],
            target,
            target.tuning.convolution_block_tiles * target.mr,
        )

    def units(self, target: Target) -> Size:
        blocks = ceil_div(product(self.out.shape[1:-1]), self.table(target).pixels)
        return maximum(blocks * self.groups * self.blocking(target).groups, 1)

    def cycles(self, target: Target) -> Size:
        return self.taps_read * self.channels // (target.lanes * target.fma_pipes)

    def emit(self, code: Code) -> None:
        assert self.workspace is not None
        table, room = self.table(code.target), self.workspace.pointer(code)
        table.clear(code, room)
        if some := self.some_taps:
            for tap in indices(code, self.taps):
                place = some.first + total(map(mul, tap, some.steps))
                code.store_integer(table.note(room, self.tap_number(tap)), place)

        # All pixels are one matrix, unless an operand that broadcasts over some cuts it short.
        merged = collapse([self.out, *self.operands], keep_last=1)
        out, *operands = (v if v.rank > 1 else v.expand((1, *v.shape)) for v in merged)
        rows = code.let(out.shape[-2])
        height = ceil_div(rows, maximum(ceil_div(rows, table.pixels), 1))
        height = code.let(round_up(maximum(height, 1), code.target.mr))
        blocks = (*out.shape[:-2], code.let(ceil_div(rows, height)))

        strips = code.let(self.groups * self.blocking(code.target).groups)
        first, last = self.share(code, product(blocks) * strips)
        divisor = maximum(strips, 1)
        for block in code.loop(first // divisor, ceil_div(last, divisor)):
            *matrix, number = unravel(code, block, blocks)
            row = number * height
            count = code.let(minimum(height, rows - row))
            pixel = code.let(self.first_pixel + block // maximum(blocks[-1], 1) * rows + row)
            table.fill(code, room, pixel, pixel + count)
            views = [view.at(matrix).slice(0, row, count) for view in (out, *operands)]
            done = block * strips
            own = code.let(maximum(first - done, 0)), code.let(minimum(last - done, strips))
            self._block(code, table, room, views, own)

    def _block(
        self, code: Code, table: Table, room: Pointer, views: list[View], strips: Range
    ) -> None:
        """One block of pixels by some strips, each a column group of one group's filters."""
        blocking = self.blocking(code.target)
        # K blocks pass their sums on through the result, so one of another type takes K whole.
        k_blocks = blocking.k_blocks if self.out.dtype is DType.F32 else 1
        for k_block in code.loop(0, k_blocks):
            k, ends = k_block * blocking.kc, (equal(k_block, 0), equal(k_block + 1, k_blocks))
            depths = None if k_blocks == 1 else (k, code.let(minimum(k + blocking.kc, blocking.k)))
            for strip in code.loop(*strips):
                group = 0 if self.groups == 1 else code.let(strip // maximum(blocking.groups, 1))
                c, *operands = (view.slice(1, group * blocking.n, blocking.n) for view in views)
                a = self.x.slice(self.x.rank - 1, group * self.channels, self.channels)
                panels = Panels.packed(self.filters.pointer(code, [group]), blocking, k)
                if self.some_taps:
                    depth = self.some_taps.count * self.channels
                    panels = replace(panels, panel_stride=depth * code.target.nr)
                result = Result(c, self.formula, tuple(operands))
                common = code, a, panels, result, *ends, blocking.is_one_chain
                block = _Pixels(
                    *common, table=table, room=room, depths=depths, is_sparse=bool(self.some_taps)
                )
                column = code.let((strip - group * blocking.groups) * blocking.group)
                column_end = code.let(minimum(column + blocking.group, blocking.n))
                tiles(block, blocking, 0, c.shape[0], column, column_end)


@dataclass(frozen=True, kw_only=True)
class _Pixels(KBlock):
    """A K block whose rows are found through the table. `a` is one group's channels."""

    table: Table
    room: Pointer
    depths: Range | None
    """The block's part of K, unless it is all of it."""
    is_sparse: bool
    """Whether the table's notes say where the filters have each tap."""

    def tile(self, row: Size, rows: int, column: Size, columns: Size) -> None:
        """Fetches the next tile's results early: a CPU does not foresee stores so far apart."""
        code, c = self.code, self.result.c
        if rows == code.target.mr:
            start = code.pin(c.pointer(code, (row + rows, column)))
            for i in range(rows):
                for offset in range(0, code.target.nr, CACHE_LINE // c.dtype.itemsize):
                    code.prefetch(start + i * c.strides[0] + offset)
        super().tile(row, rows, column, columns)

    def stretches(self, row: Size, rows: int) -> Iterator[Stretch]:
        code, stride = self.code, self.table.channel_stride
        for tap, (first, last) in self._taps():
            entries = [
                code.load_integer(self.table.entry(self.room, tap, row + i)) for i in range(rows)
            ]
            for _ in code.when(self._reads_input(entries), likely=True):
                start = code.pin(self.room + self.a.offset + first * stride)
                starts = [code.pin(start + entry) for entry in entries]
                place = (
                    code.load_integer(self.table.note(self.room, tap)) if self.is_sparse else tap
                )
                k = place * self.a.shape[-1] + first - (self.depths[0] if self.depths else 0)
                yield Stretch(starts, k, code.let(last - first), stride)

    def _reads_input(self, entries: Sequence[Size]) -> Condition:
        is_padded = any(s.before != 0 or s.after != 0 for s in self.table.kernel.window)
        if (
            not is_padded
            or less(self.a.shape[-1], self.code.target.tuning.least_skipped_channels) is True
        ):
            return True
        union = reduce(self.code.ir.or_, map(self.code.integer, entries))
        return Comparison("!=", self.code.named(union), 0)

    def _taps(self) -> Iterator[tuple[Size, Range]]:
        """Each with the channels that the block has of it."""
        code, channels, taps = self.code, self.a.shape[-1], product(self.table.kernel.taps)
        if self.depths is None:
            for tap in code.loop(0, taps):
                yield tap, (0, channels)
        elif taps == 1:
            yield 0, self.depths
        else:
            (start, end), divisor = self.depths, maximum(channels, 1)
            for tap in code.loop(start // divisor, ceil_div(end, divisor)):
                first = code.let(maximum(start - tap * channels, 0))
                yield tap, (first, minimum(end - tap * channels, channels))
