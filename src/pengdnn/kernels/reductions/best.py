"""The k best of each row, as its scores stream past.

Generated code makes the scores a stretch at a time, and drops the vectors in which none beats the
k-th best so far. The few others go to a heap in C++, which runtime/ranking.cc keeps.
"""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from llvmlite import ir

from pengdnn.jit import memory
from pengdnn.jit.code import I64, POINTER, Code, Pointer, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, if_less, maximum, minimum, product, total
from pengdnn.jit.vector import Vec
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel, Passed, call_inner, inner_symbol, with_sizes
from pengdnn.kernels.loops import strips
from pengdnn.kernels.view import View
from pengdnn.targets import Target

FIRST_ROW, ROWS = inner_symbol("row"), inner_symbol("rows")
FIRST_COLUMN, COLUMNS = inner_symbol("column"), inner_symbol("columns")
MOST_ROWS = 96
STRETCH = 512
"""Columns that are made at a time. It is a multiple of every target's NR."""

# The words of a row's `Ranking`. Its entries follow, of two words each.
_BAR, _COUNT, _K, _LENGTH, _HAS_NAN, _HEADER = range(6)
_VECTORS_IN_A_TEST = 4


@dataclass(frozen=True)
class Best(Kernel):
    out: View
    positions: View
    scores: View
    """`ROWS` x `COLUMNS` of them, from `FIRST_ROW` and `FIRST_COLUMN` on."""
    makers: tuple[Kernel, ...]
    """They write those, unless all the scores exist already."""
    length: Size
    is_largest: bool
    functions: View
    """The addresses of the runtime's Offer and Finish."""
    rankings: View
    """Room for each of a group's rows."""
    first_row: Passed
    nan_guard: Guard | None

    @staticmethod
    def ranking_words(k: Size, length: Size) -> Size:
        """A row that is not much longer than k is ranked as a whole."""
        return _HEADER + 2 * if_less(length, 64 * k, length, k + 1)

    def emit(self, code: Code) -> None:
        rows, most = self.out.shape[0], self.rankings.shape[0]
        size = code.let(ceil_div(rows, maximum(ceil_div(rows, most), 1)))
        stretch = STRETCH if self.makers else maximum(self.length, 1)
        for top in code.loop(0, rows, size):
            count = code.let(minimum(rows - top, size))
            for row in code.loop(0, count):
                for word, number in enumerate((-1, 0, self.out.shape[1], self.length, 0)):
                    code.store_integer(self.rankings.pointer(code, [row, word]), number)
            for column in code.loop(0, self.length, stretch):
                width = code.let(minimum(self.length - column, stretch))
                sizes = {FIRST_ROW: top, ROWS: count, FIRST_COLUMN: column, COLUMNS: width}
                for maker in self.makers:
                    call_inner(code, maker, sizes)
                for row in code.loop(0, count):
                    self._sift(code, with_sizes(self.scores, sizes).at([row]), row, column)
            for row in code.loop(0, count):
                self._finish(code, row, top + row)

    def _sift(self, code: Code, scores: View, row: Size, column: Size) -> None:
        """The bar starts as NaN, which lets everything pass. So does a score that is NaN."""
        ranking = code.pin(self.rankings.pointer(code, [row]))
        for group in strips(code, scores.shape[0], _VECTORS_IN_A_TEST):
            bar = memory.load(code, Pointer(ranking.base, DType.F32, 2 * _BAR), 1)

            def passes(start: Size, count: Size, bar: Vec = bar) -> Vec:
                x = memory.load(code, scores.pointer(code, [start]), count)
                return ~x.compare("<=" if self.is_largest else ">=", bar)

            flags = [passes(*strip) for strip in group]
            for _ in code.when(less(0, reduce(or_, flags).any_lane()), likely=False):
                for (start, count), own in zip(group, flags, strict=True):
                    for _ in code.when(less(0, own.any_lane())):
                        first = scores.pointer(code, [start])
                        self._call(code, 0, ranking, first, column + start, count)

    def _finish(self, code: Code, place: Size, row: Size) -> None:
        ranking = self.rankings.pointer(code, [place])
        self._call(code, 1, ranking, *(x.pointer(code, [row]) for x in (self.out, self.positions)))
        if self.nan_guard:
            has_nan = code.load_integer(ranking + _HAS_NAN)
            list(self.nan_guard.checked(code, has_nan, 1, self.first_row.size + row))

    def _call(self, code: Code, number: int, *arguments: Pointer | Size) -> None:
        values = [code.address(a) if isinstance(a, Pointer) else code.integer(a) for a in arguments]
        kind = ir.FunctionType(ir.VoidType(), [POINTER if v.type != I64 else I64 for v in values])
        address = code.address(self.functions.pointer(code, [number]))
        code.ir.call(code.ir.load(address, typ=ir.PointerType(kind)), values)

    def cycles(self, target: Target) -> Size:
        rows = self.out.shape[0]
        sizes = {FIRST_ROW: 0, ROWS: rows, FIRST_COLUMN: 0, COLUMNS: self.length}
        making = total(with_sizes(maker, sizes).cycles(target) for maker in self.makers)
        return making + rows * (self.length // target.lanes) + 300 * product(self.out.shape)
