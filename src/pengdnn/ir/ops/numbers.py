from dataclasses import dataclass

from pengdnn.ir import graph as ir
from pengdnn.ir.builder import Builder
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, symbols_in
from pengdnn.kernels.elementwise.numbers import Numbers
from pengdnn.kernels.kernel import Kernel


@dataclass(frozen=True)
class Listed(KernelOp):
    """Each operand is a view as long as one of the symbols, which shows what it depends on."""

    numbers: Shape

    def kernel(self, site: Site) -> Kernel:
        return Numbers(site.out, self.numbers)


def listed(build: Builder, numbers: Shape, dtype: DType) -> Value:
    """Integers and sizes as data: a vector."""
    symbols = dict.fromkeys(atom for number in numbers for atom in symbols_in(number))
    spans = [build.view(ir.Expand(), build.iota(1, dtype), (atom.size,)) for atom in symbols]
    return build.make(Listed(numbers), spans, dtype, (len(numbers),))


def scalar(build: Builder, number: Size, dtype: DType) -> Value:
    if isinstance(number, int):
        return build.constant(number, dtype)
    return build.reshape(listed(build, (number,), dtype), ())
