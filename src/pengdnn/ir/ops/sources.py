"""Values that no kernel computes from other values."""

from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.ir.value import Op, Tile, Type, Value, expect
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.elementwise import iota
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import row_major


@dataclass(frozen=True)
class Input(Op):
    name: str
    dtype: DType
    shape: Shape
    is_weight: bool = False
    """It is the same in every run, so whatever depends on weights alone is computed once."""
    strides: Shape | None = None
    """Constants or symbols of their own. None means row-major."""

    def infer(self, *operands: Value) -> Type:
        return Type(self.dtype, self.shape)

    def verify(self, value: Value) -> None:
        expect(len(self.strides_of(self.shape)) == value.rank, "an input has a stride per axis")

    def is_static(self, *operands: Value) -> bool:
        return self.is_weight and self.dtype is not DType.STRING  # Handles last for one run.

    def strides_of(self, shape: Shape) -> Shape:
        return self.strides or row_major(shape)


@dataclass(frozen=True)
class Iota(Op):
    """0, 1, 2, ..."""

    length: Size
    dtype: DType

    def infer(self, *operands: Value) -> Type:
        return Type(self.dtype, (self.length,))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield iota.Iota(tile.out)


@dataclass(frozen=True)
class Result(Op):
    """One of several results. Its operand is the op's own value, which is the first of them."""

    index: int

    def infer(self, *operands: Value) -> Type:
        (first,) = operands
        types = first.result_types
        expect(0 < self.index < len(types), f"{first} has no result {self.index}")
        return types[self.index]
