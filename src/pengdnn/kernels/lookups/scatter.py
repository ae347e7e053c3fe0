from dataclasses import dataclass

from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Size, product
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.formula import Formula, Literal
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.lookups.places import ADD
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class ScatterSum(Kernel):
    """out[r] is the sum of each values[i] whose rows[i] is r. A negative row is left out."""

    out: View
    values: View
    rows: View
    guard: Guard

    def emit(self, code: Code) -> None:
        Elementwise(self.out, (), Formula((Literal.of(0, self.out.dtype),))).emit(code)
        for entry in code.loop(0, self.rows.shape[0]):
            row = code.load_integer(self.rows.pointer(code, [entry]))
            for _ in code.when(less(-1, row)):
                for _ in self.guard.checked(code, row, self.out.shape[0], entry):
                    sums = self.out.at([row])
                    Elementwise(sums, (sums, self.values.at([entry])), ADD).emit(code)

    def cycles(self, target: Target) -> Size:
        moved = product(self.out.shape) + product(self.values.shape)
        return self.rows.shape[0] * target.tuning.scatter_cycles_per_id + moved // target.lanes
