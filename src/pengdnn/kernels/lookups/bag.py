import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pengdnn.jit import memory
from pengdnn.jit.code import Code, Comparison, Pointer
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import (
    Shape,
    Size,
    ceil_div,
    if_less,
    maximum,
    minimum,
    product,
    total,
    typical,
)
from pengdnn.jit.vector import Variable, Vec, constant, size_vector
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.loops import Spot, strips
from pengdnn.kernels.view import CACHE_LINE, View
from pengdnn.targets import Target

Mode = Literal["sum", "mean", "sqrtn", "max"]
ROW_TRAILER = 8
"""The bytes that end a row of a row-wise int8 table: its scale and its minimum, as f32."""


@dataclass(frozen=True)
class Offsets:
    """Where each of the request's bags starts among all its ids. The end may be left out."""

    view: View
    guard: Guard

    def span(self, code: Code, bag: Size, ids: Size) -> Iterator[tuple[Size, Size]]:
        """Yields the bag's start and stop, for code that runs only if they are in order."""
        last = self.view.shape[0] - 1
        start, following = (
            code.load_integer(self.view.pointer(code, [i])) for i in (bag, minimum(bag + 1, last))
        )
        stop = code.let(if_less(bag, last, following, ids))
        for _ in self.guard.checked(code, stop, ids + 1, bag + 1):
            for _ in self.guard.checked(code, start, stop + 1, bag):
                yield start, stop


@dataclass(frozen=True)
class Bags(Kernel):
    """out[b] = the table's rows for bag b's ids, weighted and combined. An empty bag gives zeros.

    A bag's sums stay in registers, and rows are fetched ahead across the ends of bags.
    """

    out: View
    table: View
    ids: View
    """With offsets, all of the request's ids. Without, one row of ids for each bag."""
    weights: View | None
    offsets: Offsets | None
    first_bag: Passed
    mode: Mode
    guard: Guard
    padding: int | None = None
    """An id that is left out."""

    def emit(self, code: Code) -> None:
        bags, width = self.out.shape
        for bag in code.loop(0, bags):
            spans: Iterable[tuple[Size, Size]] = [(0, self.ids.shape[-1])]
            if self.offsets:
                spans = self.offsets.span(code, self.first_bag.size + bag, self.ids.shape[0])
            for start, stop in spans:
                for group in strips(code, width, code.target.registers // 2):
                    spots = [Spot(code, (first,), 0, count) for first, count in group]
                    results = self._combine(spots, bag, start, stop)
                    for spot, result in zip(spots, results, strict=True):
                        spot.store(self.out.at([bag]), cast(result, self.out.dtype))

    def _combine(self, spots: Sequence[Spot], bag: Size, start: Size, stop: Size) -> list[Vec]:
        code = spots[0].code
        sums, norm = [Variable(code) for _ in spots], Variable(code)
        is_counting = self.mode == "max" or self.padding is not None
        for each in (*sums, norm):
            each.set(
                constant(code, -0.0 if stop - start == 1 and not is_counting else 0.0)
            )  # -0 + x is just x.
        for at in code.loop(start, stop):
            index = (at,) if self.offsets else (bag, at)
            position = at if self.offsets else (self.first_bag.size + bag) * stop + at
            self._prefetch(index, spots)
            number = code.load_integer(self.ids.pointer(code, index))
            for _ in self._counted(code, number, position):
                row, factor = self.table.at([number]), None
                if self.weights:
                    factor = cast(Spot(code, index, 0, 1).load(self.weights), DType.F32)
                    norm.set(factor.fma(factor if self.mode == "sqrtn" else 1.0, norm.get()))
                elif is_counting:
                    norm.set(norm.get() + 1.0)
                trailer = self._trailer(code, row) if row.dtype is DType.U8 else None
                for each, spot in zip(sums, spots, strict=True):
                    term = cast(spot.load(row), DType.F32)
                    term = term.fma(*trailer) if trailer else term
                    if self.mode == "max":  # As in PyTorch, NaN wins only if it comes first.
                        wins = (term > each.get()) | norm.get().compare("==", 1.0)
                        each.set(wins.select(term, each.get()))
                    else:
                        each.set(term.fma(factor, each.get()) if factor else each.get() + term)
        results = [each.get() for each in sums]
        if self.mode in ("sum", "max"):
            return results
        size = (
            norm.get()
            if self.weights or is_counting
            else cast(size_vector(code, stop - start), DType.F32)
        )
        size = size.intrinsic("sqrt") if self.mode == "sqrtn" else size
        # A true division: with a reciprocal, a whole-numbered mean could come out just short.
        divisor = size.compare("==", 0.0).select(math.inf, size)
        return [result / divisor for result in results]

    def _counted(self, code: Code, number: Size, position: Size) -> Iterator[None]:
        for _ in code.when(self.padding is None or Comparison("!=", number, self.padding)):
            yield from self.guard.checked(code, number, self.table.shape[0], position)

    def _trailer(self, code: Code, row: View) -> list[Vec]:
        assert row.strides == (1,)
        floats = Pointer(code.address(row.pointer(code, self.out.shape[1:])), DType.F32)
        return [memory.load(code, floats + i, 1) for i in (0, 1)]

    def _prefetch(self, index: Shape, spots: Sequence[Spot]) -> None:
        """Prefetches the part of a later id's row that these spots will read."""
        code, table = spots[0].code, self.table
        if typical(product(table.shape), 1 << 20) * table.dtype.itemsize <= code.target.l1:
            return
        ahead = ceil_div(code.target.tuning.bag_ids_ahead, maximum(product(self.ids.shape[1:]), 1))
        later = minimum(index[0] + ahead, self.ids.shape[0] - 1), *index[1:]
        number = code.load_integer(self.ids.pointer(code, later))
        first = table.pointer(code, [number, *spots[0].index])
        reach = typical(total(spot.count for spot in spots), 1)
        reach += ROW_TRAILER * (table.dtype is DType.U8)
        # A row need not start on a cache line, so its last element may be on one more.
        for offset in sorted({*range(0, reach, CACHE_LINE // table.dtype.itemsize), reach - 1}):
            code.prefetch(first + offset)

    def cycles(self, target: Target) -> Size:
        """With offsets, it assumes that all bags are equally long."""
        bags, width = self.out.shape
        length = self.ids.shape[-1]
        if self.offsets:
            length //= maximum(self.offsets.view.shape[0], 1)
        return bags * (length + 1) * (target.tuning.bag_cycles_per_id + width // target.lanes)
