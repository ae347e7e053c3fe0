from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast
from pengdnn.jit.size import Shape, Size
from pengdnn.jit.vector import size_vector
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Numbers(Kernel):
    """out[i] = numbers[i], for a short list of constants and sizes."""

    out: View
    numbers: Shape

    def emit(self, code: Code) -> None:
        for i, number in enumerate(self.numbers):
            Spot(code, (i,), 0, 1).store(self.out, cast(size_vector(code, number), self.out.dtype))

    def cycles(self, target: Target) -> Size:
        return len(self.numbers)
