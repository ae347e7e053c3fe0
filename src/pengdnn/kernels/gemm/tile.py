"""The micro-kernel.

It adds one K block's products to a tile of C that it holds in registers. Every element is one
chain of multiply-adds in the order of k, whatever the tile's shape, and each block resumes from the
sums that the last left in C. Where K is long, each block is a chain of its own, added to C.
Either way, a row's result does not depend on the rows around it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from pengdnn.jit import memory
from pengdnn.jit.code import Code, Condition, Pointer, less
from pengdnn.jit.size import Size, minimum
from pengdnn.jit.vector import Variable, Vec, constant
from pengdnn.kernels.formula import IDENTITY, Formula
from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.gemm.multipliers import FMA, Lane, Multiplier
from pengdnn.kernels.gemm.words import unzipped, zipped
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import CACHE_LINE, View

# Rows whose addresses can each have one of x86's registers. Left to work them out inside the loop,
# LLVM can run out of those, and then schedules the vectors so badly that they spill too.
_MOST_HELD = 8


@dataclass(frozen=True)
class Panels:
    """Where B's elements are: in packed panels, or in place if its rows are contiguous."""

    start: Pointer
    first_column: Size
    k_stride: Size
    """The elements from one row of B to the next."""
    panel_stride: Size

    @staticmethod
    def packed(start: Pointer, blocking: Blocking, k: Size) -> "Panels":
        """The block from `k` on of a matrix that was packed ahead."""
        nr = blocking.target.nr
        return Panels(start + k * nr, 0, nr, blocking.panel_size)


@dataclass(frozen=True)
class Stretch:
    """A stretch of a K block, along which each row of A is evenly spaced. It counts in steps."""

    rows: Sequence[Pointer]
    k: Size
    """Where it starts in the block."""
    depth: Size
    k_stride: Size


@dataclass(frozen=True)
class Result:
    """C, and the post-ops: a formula of the sum, as input 0, and of `operands`."""

    c: View
    formula: Formula
    operands: tuple[View, ...]

    def finish(self, totals: Sequence[tuple[Spot, Vec]]) -> None:
        def load(spot: Spot, total: Vec, index: int) -> Vec:
            return spot.load(self.operands[index - 1]) if index else total

        code = totals[0][0].code
        is_serial = self.formula.instructions <= code.target.tuning.longest_serial_post_ops
        step = 1 if is_serial else len(totals)
        for group in (totals[i : i + step] for i in range(0, len(totals), step)):
            loads = [partial(load, spot, total) for spot, total in group]
            values = self.formula.evaluate(code, loads)
            for (spot, _), value in zip(group, values, strict=True):
                spot.store(self.c, value)


@dataclass(frozen=True)
class KBlock:
    """One K block of a product."""

    code: Code
    a: View
    """[rows, steps] of words."""
    b: Panels
    result: Result
    is_first: Condition
    is_last: Condition
    is_one_chain: Condition
    multiplier: Multiplier = FMA
    upcoming: Pointer | None = None
    """Bytes to prefetch from, a cache line for each iteration over K."""
    copy: Pointer | None = None
    """Where to leave the panel's vectors once they are widened, for the next tiles to read."""
    vectors: int = 0
    """The vectors that a run-time count of columns takes, or 0 if that is unknown."""

    def tile(self, row: Size, rows: int, column: Size, columns: Size) -> None:
        """`column` starts a panel. A run-time count of `columns` is at most one panel's."""
        code, lanes = self.code, self.code.target.lanes
        width = columns if isinstance(columns, int) else self.vectors * lanes or code.target.nr
        kind, together = self.multiplier.sums, self.multiplier.rows
        height = rows + -rows % together
        sums = [[Variable(code, kind) for _ in range(0, width, lanes)] for _ in range(height)]
        carried = Result(replace(self.result.c, dtype=kind), IDENTITY, ())
        is_only = self.is_first is True and self.is_last is True
        assert is_only or self.result.c.dtype.itemsize == kind.itemsize

        def places() -> Iterator[list[tuple[Spot, Variable]]]:
            """One column of vectors at a time, as the later ones may lie past the end."""
            for j, offset in enumerate(range(0, width, lanes)):
                for _ in code.when(j < max(self.vectors, 1) or less(offset, columns)):
                    is_whole = j < self.vectors - 1
                    count = lanes if is_whole else code.let(minimum(columns - offset, lanes))
                    spots = (Spot(code, (row + i, column + offset), 1, count) for i in range(rows))
                    yield [(spot, line[j]) for spot, line in zip(spots, sums, strict=False)]

        def earlier(if_one_chain: bool) -> Iterator[tuple[Vec, Variable]]:
            """What the blocks before have left in C, for each sum."""
            for first in code.branch(self.is_first):
                for is_one_chain in () if first else code.branch(self.is_one_chain):
                    if is_one_chain == if_one_chain:
                        for spot, total in chain.from_iterable(places()):
                            yield spot.load(carried.c), total

        for total in chain.from_iterable(sums):
            total.set(constant(code, 0, kind))
        for before, total in earlier(if_one_chain=True):
            total.set(before)
        for stretch in self.stretches(row, rows):
            (self._multiply if together == 1 else self._multiply_squares)(sums, stretch, column)
        for total in chain.from_iterable(sums):
            total.set(self.multiplier.finished(total.get()))
        for before, total in earlier(if_one_chain=False):
            total.set(total.get() + before)

        for last in code.branch(self.is_last):
            result = self.result if last else carried
            for vectors in places():
                result.finish([(spot, total.get()) for spot, total in vectors])

    @property
    def has_fixed_rows(self) -> bool:
        """Whether all of a tile's rows are at constant offsets from one register."""
        is_strided = type(self).stretches is KBlock.stretches and isinstance(self.a.strides[0], int)
        return is_strided and not self.code.target.short_offsets

    def stretches(self, row: Size, rows: int) -> Iterator[Stretch]:
        """Where a tile's rows are. A convolution overrides it."""
        start = self.code.pin(self.a.pointer(self.code, (row,)))
        row_stride, k_stride = self.a.strides
        yield Stretch([start + i * row_stride for i in range(rows)], 0, self.a.shape[1], k_stride)

    def _multiply_squares(self, sums: list[list[Variable]], stretch: Stretch, column: Size) -> None:
        """For instructions that give 2 x 2 sums: two rows are held as one interleaved line."""
        lines = [list(chain(*zip(*sums[i : i + 2], strict=True))) for i in range(0, len(sums), 2)]

        def reorder(shuffle: Callable[[Sequence[Vec]], Sequence[Vec]]) -> None:
            for pair in (line[j : j + 2] for line in lines for j in range(0, len(line), 2)):
                for total, value in zip(pair, shuffle([x.get() for x in pair]), strict=True):
                    total.set(value)

        reorder(zipped)
        self._multiply(lines, replace(stretch, rows=stretch.rows[::2]), column)
        reorder(unzipped)

    def _multiply(self, sums: list[list[Variable]], stretch: Stretch, column: Size) -> None:
        code, target, depth = self.code, self.code.target, stretch.depth
        multiplier, k_stride = self.multiplier, stretch.k_stride
        b_stride = self.b.k_stride * multiplier.depth
        vector_size = target.lanes * multiplier.per_word
        panel = (column - self.b.first_column) // target.nr
        b = code.pin(self.b.start + panel * self.b.panel_stride + stretch.k * b_stride)
        upcoming = self.upcoming and self.upcoming + stretch.k * (CACHE_LINE // multiplier.unroll)
        if not self.has_fixed_rows and not target.short_offsets and len(stretch.rows) <= _MOST_HELD:
            b, *rows = (memory.opaque(code, start) for start in (b, *stretch.rows))
            stretch = replace(stretch, rows=rows)
            upcoming = upcoming and memory.opaque(code, upcoming)
        places = [
            divmod(j * vector_size, target.nr * multiplier.depth) for j in range(len(sums[0]))
        ]

        # Only eight of SVE's registers can give a lane. LLVM would put the few sums there.
        takes_lanes = multiplier.takes_lanes and (target.vscale < 2 or len(places) > 1)

        def a_elements(k: Size, steps: int) -> Callable[[int, int], Vec | Lane]:
            starts = [row + k * k_stride for row in stretch.rows]
            if multiplier.rows > 1:
                return lambda step, i: memory.load_segment(code, starts[i] + step * k_stride)
            if steps > 1 and k_stride == 1:
                starts = [memory.anchor(code, start) for start in starts]
            if steps == target.fma_lanes > 1 and k_stride == 1 and takes_lanes:
                segments = [memory.load_segment(code, start) for start in starts]
                return lambda step, i: Lane(segments[i], step)
            return lambda step, i: memory.load(code, starts[i] + step * k_stride, stride=0)

        def b_vectors(k: Size) -> Callable[[int, int], Vec]:
            starts = [
                memory.anchor(code, b + i * self.b.panel_stride + k * b_stride)
                for i in range(places[-1][0] + 1)
            ]

            def b_vector(step: int, j: int) -> Vec:
                panel, offset = places[j]
                vector = multiplier.load(code, starts[panel] + step * b_stride + offset)
                if self.copy:
                    memory.store(self.copy + (k + step) * target.nr + offset, vector)
                return vector

            return b_vector

        def advance(k: Size, steps: int) -> None:
            totals = [[total.get() for total in line] for line in sums]
            a_element, b_vector = a_elements(k, steps), b_vectors(k)
            for step in range(steps):
                _outer_product(
                    totals, partial(a_element, step), partial(b_vector, step), multiplier
                )
            for line, values in zip(sums, totals, strict=True):
                for total, value in zip(line, values, strict=True):
                    total.set(value)

        unroll = multiplier.unroll
        unrolled = depth if unroll == 1 else code.let(depth // unroll * unroll)
        for k in code.loop(0, unrolled, unroll):
            if upcoming:
                code.prefetch(upcoming + k * (CACHE_LINE // unroll))
            advance(k, unroll)
        rest = depth - unrolled
        if isinstance(rest, int):
            for k in range(rest):
                advance(unrolled + k, 1)
        else:
            for k in code.loop(unrolled, depth):
                advance(k, 1)


def _outer_product(
    totals: list[list[Vec]], a: Callable[[int], Vec | Lane], b: Callable[[int], Vec], by: Multiplier
) -> None:
    """The shorter side stays in registers while the longer one streams past it."""
    rows, vectors = range(len(totals)), range(len(totals[0]))
    if len(vectors) <= len(rows):
        held = [b(j) for j in vectors]
        for i in rows:
            element = a(i)
            totals[i] = [by.accumulate(totals[i][j], element, held[j]) for j in vectors]
    else:
        elements = [a(i) for i in rows]
        for j in vectors:
            vector = b(j)
            for i in rows:
                totals[i][j] = by.accumulate(totals[i][j], elements[i], vector)
