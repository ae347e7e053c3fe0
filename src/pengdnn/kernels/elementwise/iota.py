from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast
from pengdnn.jit.size import Size
from pengdnn.jit.vector import size_vector
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Iota(Kernel):
    """out[i] = i. Ranges are short, and mostly computed once."""

    out: View

    def emit(self, code: Code) -> None:
        for i in code.loop(0, self.out.shape[0]):
            Spot(code, (i,), 0, 1).store(self.out, cast(size_vector(code, i), self.out.dtype))

    def cycles(self, target: Target) -> Size:
        return self.out.shape[0]
