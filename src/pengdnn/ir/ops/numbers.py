from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.ir.builder import Builder
from pengdnn.ir.ops.views import Expand
from pengdnn.ir.value import Op, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, symbols_in
from pengdnn.kernels.elementwise.numbers import Numbers
from pengdnn.kernels.kernel import Kernel


@dataclass(frozen=True)
class Listed(Op):
    """Each operand is a view as long as one of the symbols, which shows what it depends on."""

    numbers: Shape
    dtype: DType

    def infer(self, *operands: Value) -> Type:
        return Type(self.dtype, (len(self.numbers),))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield Numbers(tile.out, self.numbers)


def listed(build: Builder, numbers: Shape, dtype: DType) -> Value:
    """Integers and sizes as data: a vector."""
    symbols = dict.fromkeys(atom for number in numbers for atom in symbols_in(number))
    spans = [build.view(Expand((atom.size,)), build.iota(1, dtype)) for atom in symbols]
    return build.make(Listed(numbers, dtype), *spans)


def scalar(build: Builder, number: Size, dtype: DType) -> Value:
    if isinstance(number, int):
        return build.constant(number, dtype)
    return build.reshape(listed(build, (number,), dtype), ())
