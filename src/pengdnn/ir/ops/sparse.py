from dataclasses import dataclass, field

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.lookups.sparse import SparseProduct


@dataclass(frozen=True)
class SparseMatMul(KernelOp):
    name: str = field(compare=False)

    def kernel(self, site: Site) -> Kernel:
        coordinates, values, b = site.operands
        return SparseProduct(site.out, coordinates, values, b, site.guard(self.name))


def sparse_matmul(
    build: Builder, coordinates: Value, values: Value, shape: Shape, b: Value
) -> Value:
    """A matrix of `shape`, listed as (row, column) coordinates and values, times a dense one."""
    if {values.dtype, b.dtype} != {DType.F32} or (values.rank, len(shape), b.rank) != (1, 2, 2):
        raise Unsupported("a sparse product needs two float32 matrices")
    coordinates = build.assume(coordinates, (*values.shape, 2), "coordinates and values differ")
    build.require(shape[1], b.shape[0], "the inner sizes of a product differ")
    operands = coordinates, values, b
    return build.make(SparseMatMul(build.label), operands, b.dtype, (shape[0], b.shape[1]))
