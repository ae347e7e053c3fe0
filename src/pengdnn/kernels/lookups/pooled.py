import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pengdnn.jit import memory
from pengdnn.jit.code import Code, Comparison, Pointer
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, minimum, typical
from pengdnn.jit.vector import Variable, Vec, constant
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.lists import Row, Rows
from pengdnn.kernels.lookups.bag import Mode
from pengdnn.kernels.lookups.tables import Table
from pengdnn.kernels.loops import Spot, strips
from pengdnn.kernels.view import CACHE_LINE, View
from pengdnn.targets import Target

_USUAL_LIST = 2
"""A guess at a list's length, for costs."""


@dataclass(frozen=True)
class Filter:
    """An entry counts only if `source operator number` holds."""

    source: int
    operator: str
    number: float


@dataclass(frozen=True)
class Pooling:
    """How a row's entries make its result. Ids, weights and filters name sources by position."""

    mode: Mode
    """A mean divides by the number of entries that count, whatever their weights."""
    ids: int | None
    """Without them, an entry is 1 in place of a table's row."""
    weights: int | None
    filters: tuple[Filter, ...]
    readings: tuple[Formula, ...] = ()
    """For a table whose rows end in a scale: formulas of a stored element and of that scale.
    Each gives a block of the result's columns."""


@dataclass(frozen=True)
class Pooled(Kernel):
    """out[r] combines the entries of row r, which all sources list. With none, it is zero."""

    out: View
    table: Table | None
    sources: tuple[Rows, ...]
    pooling: Pooling
    first_row: Passed
    guard: Guard

    def emit(self, code: Code) -> None:
        find = self.table.finder(code) if self.table else None
        for number in code.loop(0, self.out.shape[0]):
            if find:
                self._prefetch(code, find, number)
            rows = [source.row(code, number) for source in self.sources]
            for group in strips(code, self._width, code.target.registers // (2 * self._blocks)):
                spots = [Spot(code, (first,), 0, count) for first, count in group]
                results = iter(self._pool(spots, rows, find, number))
                for block in range(self._blocks):
                    part = self.out.at([number]).slice(0, block * self._width, self._width)
                    for spot in spots:
                        spot.store(part, next(results))

    @property
    def _blocks(self) -> int:
        return max(len(self.pooling.readings), 1)

    @property
    def _width(self) -> Size:
        """Of a block, and of a stored row without its scale."""
        return self.out.shape[1] // self._blocks

    def _pool(
        self,
        spots: Sequence[Spot],
        rows: Sequence[Row],
        find: Callable[[Size], Pointer] | None,
        position: Size,
    ) -> list[Vec]:
        code, pooling = spots[0].code, self.pooling
        sums, count = [Variable(code) for _ in range(self._blocks * len(spots))], Variable(code)
        for each in (*sums, count):
            each.set(constant(code, 0.0))
        for entry in code.loop(0, rows[0].count):
            for _ in _passing(code, pooling.filters, rows, entry):
                count.set(count.get() + 1.0)
                weight = None
                if pooling.weights is not None:
                    weight = memory.load(code, rows[pooling.weights].at(entry), 1)
                if not (self.table and find and pooling.ids is not None):
                    sums[0].set(sums[0].get() + (weight or 1.0))
                    continue
                number = code.load_integer(rows[pooling.ids].at(entry))
                limit, place = self.table.length, self.first_row.size + position
                for _ in self.guard.checked(code, number, limit, place):
                    terms = self._values(spots, code.pin(find(number)))
                    for each, term in zip(sums, terms, strict=True):
                        each.set(term.fma(weight, each.get()) if weight else each.get() + term)
        if pooling.mode == "sum":
            return [each.get() for each in sums]
        size = count.get().intrinsic("sqrt") if pooling.mode == "sqrtn" else count.get()
        divisor = size.compare("==", 0.0).select(math.inf, size)
        return [each.get() / divisor for each in sums]

    def _values(self, spots: Sequence[Spot], row: Pointer) -> list[Vec]:
        assert self.table
        code, stride = spots[0].code, self.table.first_rows[0].strides[1]

        def load(start: Size, count: Size) -> Vec:
            return cast(memory.load(code, row + start * stride, count, stride), DType.F32)

        values = [load(spot.index[0], spot.count) for spot in spots]
        if not self.pooling.readings:
            return values
        scale = load(self._width, 1)
        loads = [(value, scale).__getitem__ for value in values]
        return [x for reading in self.pooling.readings for x in reading.evaluate(code, loads)]

    def _prefetch(self, code: Code, find: Callable[[Size], Pointer], number: Size) -> None:
        """Of a later row's first id. The misses of one row's ids overlap by themselves."""
        assert self.table and self.pooling.ids is not None
        ids, tuning = self.sources[self.pooling.ids], code.target.tuning
        if not self.table.outgrows_cache or not isinstance(ids.view.shape[1], int):
            return
        later = minimum(number + tuning.bag_ids_ahead, self.out.shape[0] - 1)
        for _ in range(min(ids.view.shape[1], 1)):
            row = code.pin(find(code.load_integer(ids.first_item(code, later))))
            per_line = CACHE_LINE // row.dtype.itemsize
            width = typical(self.table.first_rows[0].shape[1])
            for offset in range(0, min(width, tuning.gather_prefetched_lines * per_line), per_line):
                code.prefetch(row + offset)

    def cycles(self, target: Target) -> Size:
        (rows, width), source = self.out.shape, self.sources[0]
        length = _USUAL_LIST if source.items else source.view.shape[1]
        return rows * length * (target.tuning.bag_cycles_per_id + width // target.lanes)


def _passing(
    code: Code, filters: Sequence[Filter], rows: Sequence[Row], entry: Size
) -> Iterator[None]:
    if not filters:
        yield
        return
    first, *others = filters
    place = rows[first.source].at(entry)
    if place.dtype.is_float:
        holds = memory.load(code, place, 1).compare(first.operator, first.number)
        condition = Comparison("!=", holds.first_lane(), 0)
    else:
        condition = Comparison(first.operator, code.load_integer(place), int(first.number))
    for _ in code.when(condition, likely=True):
        yield from _passing(code, others, rows, entry)
