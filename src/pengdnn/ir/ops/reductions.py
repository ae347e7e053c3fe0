"""Ops that combine the elements along one axis."""

from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.ir.ops.elementwise import verify_formula
from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size
from pengdnn.kernels.formula import IDENTITY, Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.reductions import reduce, softmax


class AlongAxis(Op):
    """An op that needs whole lines along `axis`, and can be cut along any other."""

    axis: int

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return None if axis == self.axis else [axis] * len(value.operands)


@dataclass(frozen=True)
class Reduce(AlongAxis):
    """reducer(formula(*operands)). The axis stays, with size 1."""

    reducer: str
    axis: int
    formula: Formula = IDENTITY

    def infer(self, *operands: Value) -> Type:
        dtype = self.formula.dtype([x.dtype for x in operands])
        return Type(dtype, with_size(operands[0].shape, self.axis, 1))

    def verify(self, value: Value) -> None:
        verify_formula(self.formula, [x.type for x in value.operands])
        expect(value.dtype in reduce.REDUCERS[self.reducer].takes, "the reducer takes the type")

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        lines = tuple(operand.move_last(self.axis) for operand in tile.operands)
        out = tile.out.move_last(self.axis).expand(lines[0].shape)
        yield reduce.Reduce(out, lines, self.formula, self.reducer)


@dataclass(frozen=True)
class Softmax(AlongAxis):
    IS_APPROXIMATE = True

    axis: int

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def verify(self, value: Value) -> None:
        expect(value.dtype is DType.F32, "a softmax takes f32")

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield softmax.Softmax(*(view.move_last(self.axis) for view in (tile.out, *tile.operands)))
