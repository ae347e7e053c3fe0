"""The loop skeleton of reductions, and of softmax and the norms, which make several passes.

One line alone is a chain of dependent steps: a sum, shuffles, a root, a division. So each pass
covers a block of lines in L1, and works out their statistics a whole vector of lines at a time.
The order of a line's sum depends on its length alone, and never on its neighbours.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal

from pengdnn.jit import memory
from pengdnn.jit.code import Code, Condition, Pointer, less
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, maximum, minimum
from pengdnn.jit.stack import local_array
from pengdnn.jit.vector import Variable, Vec, constant, merge_each
from pengdnn.kernels.loops import Spot, indices, strips
from pengdnn.kernels.reductions.sums import Fold, in_pieces
from pengdnn.kernels.view import View, collapse

# Independent vectors in each step, to cover the latencies. It fixes the order of a long line's sum.
_ABREAST = 4
_LONG_LINE = 48  # The vectors from which lines are taken one at a time, and summed in that way.
_MOST_LINES = 64  # In one block, whose statistics are arrays on the stack.
_LONG_SUM = 512  # A sum of more elements than this carries its rounding errors on. See `sums`.
_PIECE, _PIECE_OF_LONG_SUM = 64, 16  # The steps after which a partial sum is set aside.

Form = Literal["partial", "short", "long", "across"]
"""Lines under a vector long, of a few vectors, of many, or with one in each lane."""
Statistic = Pointer
"""One number for each line of a block."""
Terms = Callable[[Sequence[Spot], Sequence[Sequence[Vec]]], Sequence[Vec]]
"""Takes spots, and for each of them its line's statistics. Gives a vector for each."""


def _larger(a: Vec, b: Vec) -> Vec:
    return a.maximum(b) if a.code.target.max_keeps_nan else (a > b).select(a, b)


PEAK = Fold(-math.inf, _larger, _larger)
"""Softmax's maximum. It may miss a NaN, which is harmless: the sum that follows becomes NaN."""


def terms_of(x: View, function: Callable[..., Vec] = lambda x: x) -> Terms:
    """function(an element of x as f32, its line's statistics...)"""

    def terms(spots: Sequence[Spot], statistics: Sequence[Sequence[Vec]]) -> Sequence[Vec]:
        loaded = [cast(spot.load(x), DType.F32) for spot in spots]
        each = zip(loaded, statistics, strict=True)
        return spots[0].code.interleaved(partial(function, value, *own) for value, own in each)

    return terms


@dataclass(frozen=True)
class _OnLine(Spot):
    """A spot that keeps its line's address in each view, or LLVM would recompute it per vector."""

    starts: Mapping[View, Pointer]

    def load(self, view: View) -> Vec:
        return memory.load(self.code, self._pointer(view), self.count, view.strides[1])

    def store(self, view: View, vector: Vec) -> None:
        memory.store(self._pointer(view), vector, self.count, view.strides[1])

    def _pointer(self, view: View) -> Pointer:
        return self.starts[view] + self.index[1] * view.strides[1]


@dataclass(frozen=True)
class Lines:
    """`count` lines of `length` elements, which is not 0. Its views are [count, length]."""

    code: Code
    count: Size
    length: Size
    form: Form
    views: Sequence[View]

    def fold(
        self,
        fold: Fold,
        terms: Terms,
        given: Sequence[Statistic] = (),
        finish: Callable[..., Vec] = lambda total, *_: total,
        keep: View | None = None,
        into: Statistic | None = None,
    ) -> Statistic:
        """finish(a line's terms folded, its given statistics...). The terms go to `keep`."""
        code, lanes = self.code, self.code.target.lanes
        result = into or local_array(code, fold.dtype, _MOST_LINES)
        spread = 1 if self.form == "across" else lanes
        partials = local_array(code, fold.dtype, _MOST_LINES * spread)
        for heads in self._bundles():
            known = self._statistics(heads, given)
            sums = [Variable(code, fold.dtype) for _ in known]
            for each in sums:
                each.set(constant(code, fold.neutral, fold.dtype))
            steps = self._steps(heads, terms, known, keep is not None, sums if fold.drifts else ())
            for spots, values, fresh in steps:
                for each, spot, value in zip(sums, spots, values, strict=False):
                    if keep:
                        spot.store(keep, value)
                    if fresh:
                        value = fresh.select(value, fold.neutral)
                    each.set(fold.step(each.get(), value))
            totals = [each.get() for each in sums]
            totals = [reduce(fold.merge, totals)] if self.form == "long" else totals
            for head, total in zip(heads, totals, strict=True):
                memory.store(partials + head.index[0] * spread, total)
        for first in code.loop(0, self.count, lanes):
            if self.form == "across":
                total = memory.load(code, partials + first)
            else:
                rows = [memory.load(code, partials + (first + i) * lanes) for i in range(lanes)]
                total = merge_each(rows, fold.merge)
            others = (memory.load(code, each + first) for each in given)
            memory.store(result + first, finish(total, *others))
        return result

    def firsts(self, x: View) -> Statistic:
        """Each line's first element."""
        result = local_array(self.code, DType.F32, _MOST_LINES)
        for ((first, count),) in strips(self.code, self.count):
            memory.store(
                result + first, cast(Spot(self.code, (first,), 0, count).load(x), DType.F32)
            )
        return result

    def each(self, function: Callable[..., Vec], *given: Statistic) -> Statistic:
        """function(a line's given statistics...)"""
        code, result = self.code, local_array(self.code, DType.F32, _MOST_LINES)
        for first in code.loop(0, self.count, code.target.lanes):
            memory.store(result + first, function(*(memory.load(code, x + first) for x in given)))
        return result

    def any(self, test: Callable[..., Vec], *given: Statistic) -> Condition:
        """Whether `test` holds for some line's statistics."""
        code, found = self.code, Variable(self.code, DType.I32)
        found.set(constant(code, 0, DType.I32))
        for first in code.loop(0, self.count, code.target.lanes):
            holds = test(*(memory.load(code, x + first) for x in given))
            is_line = memory.first_lanes(code, self.count - first)
            found.set(is_line.select(cast(holds, DType.I32), 0) | found.get())
        return less(0, found.get().across_lanes(operator.or_).first_lane())

    def write(self, out: View, terms: Terms, given: Sequence[Statistic]) -> None:
        """Stores the terms in `out`, which they may also read."""
        for heads in self._bundles():
            for spots, values, _ in self._steps(heads, terms, self._statistics(heads, given), True):
                for spot, value in zip(spots, values, strict=True):
                    spot.store(out, value)

    def store(self, out: View, statistic: Statistic) -> None:
        """Stores each line's statistic in its first element of `out`."""
        for ((first, count),) in strips(self.code, self.count):
            Spot(self.code, (first,), 0, count).store(
                out, memory.load(self.code, statistic + first)
            )

    def _bundles(self) -> Iterator[list[Spot]]:
        """The first spots of the lines that advance together."""
        code = self.code
        if self.form == "across":
            for group in strips(code, self.count, _ABREAST):
                yield [Spot(code, (first, 0), 0, count) for first, count in group]
            return
        abreast = 1 if self.form == "long" else _ABREAST
        count = self.length if self.form == "partial" else code.target.lanes
        for first in code.loop(0, self.count, abreast):
            # The last line stands in for those that are missing, which needs no second loop.
            others = (minimum(first + i, self.count - 1) for i in range(1, abreast))
            lines = dict.fromkeys([first, *map(code.let, others)])
            starts = ({v: self._start(v, line) for v in self.views} for line in lines)
            yield [
                _OnLine(code, (line, 0), 1, count, each)
                for line, each in zip(lines, starts, strict=True)
            ]

    def _start(self, view: View, line: Size) -> Pointer:
        return self.code.pin(view.pointer(self.code, [line]))

    def _statistics(self, heads: list[Spot], given: Sequence[Statistic]) -> list[list[Vec]]:
        """The given statistics, loaded for each vector of a step."""
        stride = int(self.form == "across")
        known = [
            [memory.load(self.code, each + head.index[0], stride=stride) for each in given]
            for head in heads
        ]
        return known * _ABREAST if self.form == "long" else known

    def _steps(
        self,
        heads: list[Spot],
        terms: Terms,
        known: list[list[Vec]],
        is_stored: bool,
        sums: Sequence[Variable] = (),
    ) -> Iterator[tuple[list[Spot], Sequence[Vec], Vec | None]]:
        """Each step's spots and terms, and a mask of the lanes that are new, or None if all are."""
        code, lanes = self.code, self.code.target.lanes
        # A line's last vector overlaps the one before, since that is cheaper than a masked load.
        ends = [_moved(head, self.length - head.count) for head in heads]
        has_ends = self.form != "across"
        # The last terms are computed first: in place, the loop would overwrite what they read.
        last = terms(ends, known[: len(ends)]) if has_ends and is_stored else None
        for spots in self._body(heads, sums):
            yield spots, terms(spots, known[: len(spots)]), None
        if has_ends:
            if self.form == "partial":
                fresh: Vec | None = memory.first_lanes(code, self.length)
            else:
                seen = self._before_end() + lanes - self.length
                fresh = None if seen == 0 else ~memory.first_lanes(code, seen)
            yield ends, last or terms(ends, known[: len(ends)]), fresh

    def _body(self, heads: list[Spot], sums: Sequence[Variable]) -> Iterator[list[Spot]]:
        code, lanes = self.code, self.code.target.lanes
        if self.form == "across":
            for at in self._positions(self.length, 1, sums):
                yield [_moved(head, at) for head in heads]
        elif self.form != "partial":
            stop = self._before_end()
            done: Size = 0
            if self.form == "long":
                done = code.let(stop // (_ABREAST * lanes) * (_ABREAST * lanes))
                for at in self._positions(done, _ABREAST * lanes, sums):
                    yield [_moved(heads[0], at + i * lanes) for i in range(_ABREAST)]
            for at in code.loop(done, stop, lanes):
                yield [_moved(head, at) for head in heads]

    def _positions(self, stop: Size, step: int, sums: Sequence[Variable]) -> Iterator[Size]:
        code = self.code
        for is_long in code.branch(bool(sums) and less(_LONG_SUM, self.length)):
            if is_long:
                yield from in_pieces(code, stop, step, sums, _PIECE_OF_LONG_SUM, keeps_error=True)
            elif not sums or _PIECE * step >= _LONG_SUM or less(_PIECE * step, stop) is False:
                yield from code.loop(0, stop, step)
            else:
                yield from in_pieces(code, stop, step, sums, _PIECE, keeps_error=False)

    def _before_end(self) -> Size:
        return (self.length - 1) // self.code.target.lanes * self.code.target.lanes


def blocks_of_lines(
    code: Code, out: View, inputs: Sequence[View]
) -> Iterator[tuple[Lines, list[View]]]:
    """All lines along the last axis, with each block's part of `out` and of the inputs."""
    views = collapse([out, *inputs], keep_last=1)
    if views[0].rank == 1:
        views = [view.expand((1, *view.shape)) for view in views]
    *outer, count, length = views[0].shape
    for form in _forms(code, views):
        step = {"long": 1, "across": _ABREAST * code.target.lanes}.get(form, _ABREAST)
        floats = code.target.l1 // 4 // DType.F32.itemsize
        most = code.let(minimum(maximum(floats // (length * step), 1) * step, _MOST_LINES))
        for index in indices(code, tuple(outer)):
            for first in code.loop(0, count, most):
                size = code.let(minimum(most, count - first))
                parts = [view.at(index).slice(0, first, size) for view in views]
                yield Lines(code, size, length, form, parts), parts


def _forms(code: Code, views: Sequence[View]) -> Iterator[Form]:
    """Vectors run in the direction in which more of the views are contiguous."""
    length, lanes = views[0].shape[-1], code.target.lanes
    across, along = (sum(view.strides[axis] not in (0, 1) for view in views) for axis in (-2, -1))
    for _ in code.when(less(0, length)):
        if across < along:
            yield "across"
            continue
        for is_partial in code.branch(less(length, lanes)):
            if is_partial:
                yield "partial"
                continue
            for is_short in code.branch(less(length, _LONG_LINE * lanes)):
                yield "short" if is_short else "long"


def _moved(head: Spot, position: Size) -> Spot:
    return replace(head, index=(head.index[0], position))
