from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.value import Op, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.lookups.sparse import SparseProduct


@dataclass(frozen=True)
class SparseMatMul(Op):
    rows: Size
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> Type:
        return Type(DType.F32, (self.rows, operands[2].shape[1]))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        coordinates, values, b = tile.operands
        guard = tile.guard(FaultKind.BAD_ID, self.label, tile.value.operands[0])
        yield SparseProduct(tile.out, coordinates, values, b, guard)


def sparse_matmul(
    build: Builder, coordinates: Value, values: Value, shape: Shape, b: Value
) -> Value:
    """A matrix of `shape`, listed as (row, column) coordinates and values, times a dense one."""
    if {values.dtype, b.dtype} != {DType.F32} or (values.rank, len(shape), b.rank) != (1, 2, 2):
        raise Unsupported("a sparse product needs two float32 matrices")
    coordinates = build.assume(coordinates, (*values.shape, 2), "coordinates and values differ")
    build.require(shape[1], b.shape[0], "the inner sizes of a product differ")
    return build.make(SparseMatMul(shape[0], build.label), coordinates, values, b)
