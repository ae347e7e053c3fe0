"""Work that a function of the runtime does, in place of generated code."""

from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Call(Kernel):
    """The function finds `operands`, which are row-major, and `sizes` in its `Frame`."""

    function: str
    constants: bytes
    operands: tuple[View, ...]
    """The results come first."""
    cost: Size
    is_divisible: bool = False
    sizes: Shape = ()

    def emit(self, code: Code) -> None:
        raise NotImplementedError("a call has no code")

    def cycles(self, target: Target) -> Size:
        return self.cost

    def views(self) -> list[View]:
        return list(self.operands)
