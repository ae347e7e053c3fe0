"""Reads and writes at places that each row of a batch names for itself."""

from dataclasses import dataclass

from pengdnn.jit.code import Code, within
from pengdnn.jit.size import Size, product
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.formula import Apply, Formula, Input
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.view import View
from pengdnn.targets import Target

ADD = Formula((Input(0), Input(1), Apply("add", (0, 1))))


@dataclass(frozen=True)
class PickEach(Kernel):
    """out[b] = x[b, positions[b]]"""

    out: View
    x: View
    positions: View
    first_row: Passed
    guard: Guard

    def emit(self, code: Code) -> None:
        for row in code.loop(0, self.out.shape[0]):
            at = code.load_integer(self.positions.pointer(code, [row]))
            for _ in self.guard.checked(code, at, self.x.shape[1], self.first_row.size + row):
                Elementwise(self.out.at([row]), (self.x.at([row, at]),)).emit(code)

    def cycles(self, target: Target) -> Size:
        return 4 * self.out.shape[0] + product(self.out.shape) // target.lanes


@dataclass(frozen=True)
class PutEach(Kernel):
    """out[b, places[b, i] - start] = values[b, i], or +=, in the order of i.

    `out` may be a stretch of rows that have `length` places. The others are left out.
    """

    out: View
    places: View
    values: View
    adds: bool
    start: Size
    length: Size
    first_row: Passed
    guard: Guard

    def emit(self, code: Code) -> None:
        rows, count = self.places.shape
        for row in code.loop(0, rows):
            for i in code.loop(0, count):
                place = code.load_integer(self.places.pointer(code, [row, i]))
                position = (self.first_row.size + row) * count + i
                for _ in self.guard.checked(code, place, self.length, position):
                    for _ in code.when(within(place - self.start, self.out.shape[1])):
                        to, value = self.out.at([row, place - self.start]), self.values.at([row, i])
                        put = (
                            Elementwise(to, (to, value), ADD)
                            if self.adds
                            else Elementwise(to, (value,))
                        )
                        put.emit(code)

    def cycles(self, target: Target) -> Size:
        each = target.tuning.scatter_cycles_per_id
        return product(self.places.shape) * each + product(self.values.shape) // target.lanes
