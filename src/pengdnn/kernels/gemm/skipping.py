"""A product that skips the zeros of A, of which a ReLU leaves half or more.

One row at a time, it multiplies each nonzero by its row of a block of B that stays in L1. That
takes a load for every FMA, so it counts the nonzeros first, and leaves dense rows to the ordinary
tiles. Both add the same terms in the same order, so the choice does not show in the result. The
exception would be 0 x inf, which is why it skips nothing unless all weights are finite.
"""

import operator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pengdnn.jit import memory
from pengdnn.jit.bits import Bits
from pengdnn.jit.code import Code, Pointer, equal, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, if_less, maximum, minimum
from pengdnn.jit.vector import Variable, Vec, constant, vector_type
from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.gemm.multipliers import FMA
from pengdnn.kernels.gemm.tile import Panels, Result
from pengdnn.kernels.gemm.wide import Gemm
from pengdnn.kernels.gemm.words import pieces
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import CACHE_LINE, View

_WORD = 32  # Elements of A to a word of flags.
_FEW_ROWS = 4  # More than these share a widened copy of a narrow B.


@dataclass(frozen=True)
class SkippingGemm(Gemm):
    """For an f32 A, with K and N known and B packed."""

    is_finite: View

    def _room_sizes(self, blocking: Blocking) -> tuple[int, ...]:
        """Beside the tiles' rooms: a bit for each element of A, a group's partial sums for a long
        K, and a widened block of a narrow B."""
        chains = _rows(blocking) * blocking.group * (not blocking.is_one_chain)
        widened = _depth(blocking) * blocking.group * (self.b.dtype is not DType.F32)
        return *super()._room_sizes(blocking), widened, chains, _flag_words(blocking)

    def _product(self, code: Code, a: View, b: View, result: Result) -> None:
        blocking, m = self.blocking(code.target), a.shape[0]
        *_, widened, chains, room = (x.pointer(code) if x else None for x in self._rooms(blocking))
        assert room
        flags = replace(room, dtype=DType.I32)
        for first in code.loop(0, m, _rows(blocking)):
            rows = code.let(minimum(_rows(blocking), m - first))
            c, part, *operands = (v.slice(0, first, rows) for v in (result.c, a, *result.operands))
            own = Result(c, result.formula, tuple(operands))
            block = _Rows(code, blocking, part, b, own, flags, chains, widened)

            limit = rows * blocking.k * code.target.tuning.skips_zeros_below // 100
            limit *= code.load_integer(self.is_finite.pointer(code))
            whole = maximum(
                minimum(self.last_group, blocking.n // blocking.group), self.first_group
            )
            split = code.let(if_less(block.flag_nonzeros(), limit, whole, self.first_group))
            for group in code.loop(self.first_group, split):
                block.multiply(group * blocking.group)
            for _ in code.when(less(split, self.last_group)):
                Gemm._product(replace(self, first_group=split), code, part, b, block.result)


def _flag_words(blocking: Blocking) -> int:
    assert isinstance(blocking.k, int)
    blocks = -(-blocking.k // _depth(blocking))
    return (_rows(blocking) * blocks + 1) * _depth(blocking) // _WORD  # Rows read one ahead.


def _rows(blocking: Blocking) -> int:
    return min(blocking.mc, blocking.target.tuning.most_skipping_rows)


def _depth(blocking: Blocking) -> int:
    """The depth of a block of B: it takes at most half of L1, and its flags fit a register."""
    fits = blocking.target.l1 // 2 // (blocking.group * DType.F32.itemsize)
    return 2 * _WORD if fits >= 2 * _WORD else _WORD


@dataclass(frozen=True)
class _Rows:
    code: Code
    blocking: Blocking
    a: View
    b: View
    result: Result
    flags: Pointer
    """[K block][row][word]"""
    chains: Pointer | None
    widened: Pointer | None

    def _flags_of(self, block: Size, row: Size) -> Pointer:
        return self.flags + (block * _rows(self.blocking) + row) * (_depth(self.blocking) // _WORD)

    def flag_nonzeros(self) -> Size:
        """Sets a flag for each nonzero of A, NaN included, and returns their count."""
        code, depth, count = self.code, _depth(self.blocking), Variable(self.code, DType.I32)
        count.set(constant(code, 0, DType.I32))
        for row in code.loop(0, self.a.shape[0]):
            for block, length in pieces(code, self.a.shape[1], depth):
                assert isinstance(length, int)
                for word, start in enumerate(range(0, depth, _WORD)):
                    flags = self._word(
                        row, block * depth + start, min(length - start, _WORD), count
                    )
                    memory.store(self._flags_of(block, row) + word, flags, 1)
        return count.get().across_lanes(operator.add).first_lane()

    def _word(self, row: Size, k: Size, length: int, count: Variable) -> Vec:
        code, lanes = self.code, self.code.target.lanes
        word = constant(code, 0, DType.I32)
        for start in range(0, length, lanes):
            x = Spot(code, (row, k + start), 1, min(lanes, length - start)).load(self.a)
            is_set = x.compare("!=", 0.0) & memory.first_lanes(code, length - start)
            bits = (np.int32(1) << np.arange(start, start + lanes, dtype=np.int32)).tolist()
            word |= is_set.select(Vec(code, vector_type(code, DType.I32)(bits), DType.I32), 0)
            count.set(count.get() - is_set.select(word.like(-1), 0))
        return word.across_lanes(operator.or_)

    def multiply(self, column: Size) -> None:
        """Multiplies the rows by the group of columns that starts at `column`."""
        code, blocking, depth = self.code, self.blocking, _depth(self.blocking)
        nr, is_reused = code.target.nr, less(_FEW_ROWS, self.a.shape[0])
        for block in code.loop(0, ceil_div(blocking.k, depth)):
            b = code.pin(self.b.pointer(code) + column * blocking.k + block * depth * nr)
            for widens in code.branch(is_reused if self.widened else False):
                panels = Panels(b, column, nr, blocking.panel_size)
                if widens:
                    panels = self._widen(panels, minimum(depth, blocking.k - block * depth))
                self._multiply_block(block, panels, b)

    def _widen(self, b: Panels, depth: Size) -> Panels:
        code, nr, to = self.code, self.code.target.nr, self.widened
        assert to
        size = _depth(self.blocking) * nr
        for panel in code.loop(0, self.blocking.group // nr):
            source, copy = code.pin(b.start + panel * b.panel_stride), code.pin(to + panel * size)
            for k in code.loop(0, depth):
                for at in range(0, nr, code.target.lanes):
                    memory.store(copy + k * nr + at, FMA.load(code, source + k * nr + at))
        return replace(b, start=code.pin(to), panel_stride=size)

    def _multiply_block(self, block: Size, b: Panels, packed: Pointer) -> None:
        code, blocking, depth = self.code, self.blocking, _depth(self.blocking)
        lanes, column = code.target.lanes, b.first_column
        sums = {at: Variable(code) for at in range(0, blocking.group, lanes)}
        c = code.pin(self.result.c.pointer(code, (0, column)))
        a = code.pin(self.a.pointer(code, (0, block * depth)))
        word = DType.I32 if depth == _WORD else DType.I64
        flags, upcoming = Pointer(code.address(self._flags_of(block, 0)), word), Bits(code)
        upcoming.load(flags)
        place = block if blocking.is_one_chain else code.let(block % (blocking.kc // depth))
        for row in code.loop(0, self.a.shape[0]):
            self._prefetch_next_block(packed, row)
            total = code.pin(c + row * self.result.c.strides[0])
            carried = code.pin(self.chains + row * blocking.group) if self.chains else total
            for first in code.branch(equal(place, 0)):
                for at, each in sums.items():
                    each.set(constant(code, 0) if first else memory.load(code, carried + at))
            own = upcoming.copy()
            upcoming.load(flags + row + 1)  # Or it would be waited for after each misprediction.
            self._add_terms(sums, code.pin(a + row * self.a.strides[0]), b, own)
            if self.chains:
                self._end_chains(sums, total, block, place)
            for last in code.branch(equal(block + 1, ceil_div(blocking.k, depth))):
                if last:
                    spots = {at: Spot(code, (row, column + at), 1, lanes) for at in sums}
                    self.result.finish([(spots[at], sums[at].get()) for at in sums])
                else:
                    for at, each in sums.items():
                        memory.store(carried + at, each.get())

    def _end_chains(self, sums: dict[int, Variable], c: Pointer, block: Size, place: Size) -> None:
        """Adds the sums to C wherever the ordinary tiles would, so that both round alike."""
        code, blocking, depth = self.code, self.blocking, _depth(self.blocking)
        end = minimum((block - place) * depth + blocking.kc, blocking.k)
        for _ in code.when(less(end, (block + 1) * depth + 1)):
            for _ in code.when(less(place, block)):
                for at, each in sums.items():
                    each.set(each.get() + memory.load(code, c + at))
            for at, each in sums.items():
                memory.store(c + at, each.get())

    def _prefetch_next_block(self, b: Pointer, row: Size) -> None:
        """The first rows each prefetch a share, as the hardware cannot predict skipped reads."""
        nr, line = self.code.target.nr, CACHE_LINE // b.dtype.itemsize
        size = _depth(self.blocking) * nr
        for _ in self.code.when(less(row * 2 * line, size)):
            for panel, offset in product(range(self.blocking.group // nr), (0, line)):
                self.code.prefetch(
                    b + panel * self.blocking.panel_size + size + row * 2 * line + offset
                )

    def _add_terms(self, sums: dict[int, Variable], a: Pointer, b: Panels, flags: Bits) -> None:
        code, nr = self.code, self.code.target.nr
        for k in flags.take_each(code.target.tuning.skipping_unroll):
            x = memory.load(code, a + k * self.a.strides[1], stride=0)
            panels = [
                memory.anchor(code, b.start + k * nr + panel * b.panel_stride)
                for panel in range(self.blocking.group // nr)
            ]
            for at, total in sums.items():
                total.set(FMA.load(code, panels[at // nr] + at % nr).fma(x, total.get()))
