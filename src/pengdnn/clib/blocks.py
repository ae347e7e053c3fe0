"""The form that all the library's programs share, and `native/hosts/clib/steps.cc` relies on.

A program writes one block of a larger matrix. Its arguments are matrices, then the gap between the
block's rows, and last any arguments whose constant shapes tell the library something.
"""

from dataclasses import dataclass

from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.code import Code
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, symbol
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target

ROWS, COLUMNS = symbol("rows"), symbol("columns")


class BlockBuilder(Builder):
    def matrix(
        self, name: str, dtype: DType = DType.F32, shape: Shape = (ROWS, COLUMNS), step: int = 1
    ) -> Value:
        """Its rows are any distance apart, and its columns `step`."""
        return self.input(name, dtype, shape, strides=(symbol(f"{name}.stride"), step))

    def row(self, name: str) -> Value:
        return self.input(name, DType.F32, (1, COLUMNS))

    def number(self, name: str) -> Value:
        return self.input(name, DType.F32, (1, 1))

    def block(self, result: Value, **facts: Shape) -> Graph:
        """The output's rows are the result's, each followed by a gap that is left as it was."""
        (width,) = self.input("gap", DType.ANY, (symbol("gap"),)).shape
        for name, sizes in facts.items():
            self.input(name, DType.ANY, sizes)
        gap = self.make(_Gap(), (), result.dtype, (result.shape[0], width))
        return self.graph(self.concat([result, gap], axis=1))


@dataclass(frozen=True)
class _Gap(KernelOp):
    """Nothing computes it, and as a part of an output it is never copied either."""

    def kernel(self, site: Site) -> Kernel:
        return _Skip(site.out)

    def operand_axes(self, value: Value, axis: int) -> list[int | None]:
        return []


@dataclass(frozen=True)
class _Skip(Kernel):
    out: View

    def emit(self, code: Code) -> None:
        pass

    def cycles(self, target: Target) -> Size:
        return 0
