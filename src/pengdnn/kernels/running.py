from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.size import Size, minimum, product
from pengdnn.kernels.elementwise import Elementwise
from pengdnn.kernels.formula import Apply, Formula, Input
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Running(Kernel):
    """out[i] = function(out[i - 1], x[i]) along the first axis. Vectors run along the others."""

    out: View
    x: View
    function: str

    def emit(self, code: Code) -> None:
        length = self.out.shape[0]
        step = Formula((Input(0), Input(1), Apply(self.function, (0, 1))))
        for i in code.loop(0, minimum(length, 1)):
            Elementwise(self.out.at([i]), (self.x.at([i]),)).emit(code)
        for i in code.loop(1, length):
            Elementwise(self.out.at([i]), (self.out.at([i - 1]), self.x.at([i])), step).emit(code)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape)
