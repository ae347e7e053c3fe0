from dataclasses import dataclass
from functools import partial

from pengdnn.jit import memory
from pengdnn.jit.code import Code
from pengdnn.jit.size import Size
from pengdnn.jit.vector import Vec
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.lists import Row, Rows
from pengdnn.kernels.loops import strips
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class OverLists(Kernel):
    """Fills the lists of `room` with a formula of equally long lists, and copies them to `out`."""

    out: View
    room: Rows
    operands: tuple[Rows, ...]
    """One that is a matrix has a single number for each row."""
    formula: Formula

    def emit(self, code: Code) -> None:
        def load(rows: list[Row], start: Size, count: Size, index: int) -> Vec:
            stride = int(self.operands[index].items is not None)
            return memory.load(code, rows[index].first + start * stride, count, stride)

        for number in code.loop(0, self.out.shape[0]):
            goal, *rows = (each.row(code, number) for each in (self.room, *self.operands))
            for word in range(2):
                value = code.load_integer(self.room.view.pointer(code, [number, word]))
                code.store_integer(self.out.pointer(code, [number, word]), value)
            for ((start, count),) in strips(code, goal.count):
                (result,) = self.formula.evaluate(code, [partial(load, rows, start, count)])
                memory.store(goal.at(start), result, count)

    def cycles(self, target: Target) -> Size:
        return self.out.shape[0] * (target.tuning.bag_cycles_per_id + self.formula.instructions)
