from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.formula import Apply, Formula, Input, Literal
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target

_ZERO = Formula((Literal.of(0, DType.F32),))
_ADD_SCALED = Formula((Input(0), Input(1), Input(2), Apply("mul", (1, 2)), Apply("add", (0, 3))))


@dataclass(frozen=True)
class SparseProduct(Kernel):
    """out = a @ b, for an a that lists its (row, column) coordinates and values in any order."""

    out: View
    coordinates: View
    values: View
    b: View
    guard: Guard

    def emit(self, code: Code) -> None:
        Elementwise(self.out, (), _ZERO).emit(code)
        for entry in code.loop(0, self.values.shape[0]):
            row, column = (
                code.load_integer(self.coordinates.pointer(code, (entry, i))) for i in (0, 1)
            )
            for _ in self.guard.checked(code, row, self.out.shape[0], entry):
                for _ in self.guard.checked(code, column, self.b.shape[0], entry):
                    sums = self.out.at([row])
                    scale = self.values.at([entry]).expand(sums.shape)
                    Elementwise(sums, (sums, scale, self.b.at([column])), _ADD_SCALED).emit(code)

    def cycles(self, target: Target) -> Size:
        return (product(self.out.shape) + self.values.shape[0] * self.out.shape[1]) // target.lanes
