"""Takes a group of rows through every step of a loop, while their states stay in cache.

The rows are ranked by length. Those that are still running are then always the first ones, so a
step's kernels work on fewer and fewer rows.
"""

from dataclasses import dataclass

from pengdnn.jit.code import Code, Pointer, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, if_less, maximum, minimum, product, total
from pengdnn.jit.stack import local_array
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.kernel import Kernel, call_inner, inner_symbol, with_sizes
from pengdnn.kernels.view import View
from pengdnn.targets import Target

RUNNING = inner_symbol("running")
MOST_ROWS = 64


@dataclass(frozen=True)
class Link:
    """A value outside the loop, and the room for a group's rows of it that the steps use."""

    outer: View
    room: View


@dataclass(frozen=True)
class Steps(Kernel):
    out: View
    lengths: View
    count: Size
    body: tuple[Kernel, ...]
    """One step, for the first `RUNNING` rows of the rooms."""
    at_start: tuple[Link, ...]
    """The first states, and whatever else a row keeps through all steps."""
    at_end: tuple[Link, ...]
    read: tuple[Link, ...]
    """Outside, these and the written ones are [rows, steps, ...]."""
    written: tuple[Link, ...]
    fillers: tuple[View, ...]
    """For each written one, the room from which it is filled past a row's length."""

    def emit(self, code: Code) -> None:
        order, lengths = (local_array(code, DType.I64, MOST_ROWS) for _ in range(2))
        rows = self.lengths.shape[0]
        size = code.let(ceil_div(rows, maximum(ceil_div(rows, MOST_ROWS), 1)))
        for first in code.loop(0, rows, size):
            count = code.let(minimum(rows - first, size))
            self._rank(code, first, count, order, lengths)
            for place in code.loop(0, count):
                row = code.load_integer(order + place)
                for link in self.at_start:
                    _copy(code, link.room.at([place]), link.outer.at([row]))
            for step in code.loop(0, code.load_integer(lengths)):
                self._step(code, step, count, order, lengths)
            for place in code.loop(0, count):
                row = code.load_integer(order + place)
                for link in self.at_end:
                    _copy(code, link.outer.at([row]), link.room.at([place]))
                for link, filler in zip(self.written, self.fillers, strict=True):
                    for step in code.loop(code.load_integer(lengths + place), self.count):
                        _copy(code, link.outer.at([row, step]), filler.at([place]))

    def _rank(self, code: Code, first: Size, count: Size, order: Pointer, lengths: Pointer) -> None:
        """An insertion sort, with the longest first."""
        for done in code.loop(0, count):
            given = code.load_integer(self.lengths.pointer(code, [first + done]))
            length = code.let(maximum(minimum(given, self.count), 0))

            def moves_up(passed: Size, last: Size = done - 1, own: Size = length) -> Size:
                at = last - passed
                rival = code.load_integer(lengths + at)
                code.store_integer(lengths + at + 1, rival)
                code.store_integer(order + at + 1, code.load_integer(order + at))
                return if_less(rival, own, 1, 0)

            place = done - code.count_while(done, lambda passed: less(0, moves_up(passed)))
            code.store_integer(lengths + place, length)
            code.store_integer(order + place, first + done)

    def _step(self, code: Code, step: Size, count: Size, order: Pointer, lengths: Pointer) -> None:
        running = code.count_while(count, lambda i: less(step, code.load_integer(lengths + i)))
        for place in code.loop(0, running):
            row = code.load_integer(order + place)
            for link in self.read:
                _copy(code, link.room.at([place]), link.outer.at([row, step]))
        for kernel in self.body:
            call_inner(code, kernel, {RUNNING: running})
        for place in code.loop(0, running if self.written else 0):
            row = code.load_integer(order + place)
            for link in self.written:
                _copy(code, link.outer.at([row, step]), link.room.at([place]))

    def cycles(self, target: Target) -> Size:
        rows = self.lengths.shape[0]
        work = total(with_sizes(kernel, {RUNNING: rows}).cycles(target) for kernel in self.body)
        moved = total(product(link.outer.shape) for link in self.read + self.written)
        return self.count * work + moved // target.lanes


def _copy(code: Code, to: View, source: View) -> None:
    Elementwise(to, (source,)).emit(code)
