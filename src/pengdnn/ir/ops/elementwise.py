"""Ops that apply a formula to each element."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.formula import IDENTITY, Formula
from pengdnn.kernels.kernel import Kernel


@dataclass(frozen=True)
class Map(Op):
    """A formula of operands that all have its shape."""

    formula: Formula = IDENTITY

    @property
    def likeness(self) -> object:
        return self.formula.outline

    def infer(self, *operands: Value) -> Type:
        return Type(self.formula.dtype([x.dtype for x in operands]), operands[0].shape)

    def verify(self, value: Value) -> None:
        verify_formula(self.formula, [x.type for x in value.operands])

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes:
        return [axis] * len(value.operands)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield Elementwise(tile.out, tile.operands, self.formula)


@dataclass(frozen=True)
class Constant(Map):
    """A formula of no operands: the same number in every element."""

    shape: Shape = ()

    def infer(self, *operands: Value) -> Type:
        return Type(self.formula.dtype([]), self.shape)


@dataclass(frozen=True)
class TakesPostOps(Op):
    """An op whose kernel applies a formula before it stores a result.

    The formula's input 0 is what the op itself computes. Its other inputs are operands that fusion
    appends to the op's own, and they have the result's shape.
    """

    formula: Formula = field(default=IDENTITY, kw_only=True)

    @property
    def own_operands(self) -> int:
        raise NotImplementedError

    def own_type(self, *operands: Value) -> Type:
        """Of the result before the post-ops. It takes the op's own operands."""
        raise NotImplementedError

    def infer(self, *operands: Value) -> Type:
        types = self._formula_inputs(operands)
        return Type(self.formula.dtype([each.dtype for each in types]), types[0].shape)

    def verify(self, value: Value) -> None:
        verify_formula(self.formula, self._formula_inputs(value.operands))

    def _formula_inputs(self, operands: Sequence[Value]) -> list[Type]:
        own, rest = operands[: self.own_operands], operands[self.own_operands :]
        return [self.own_type(*own), *(x.type for x in rest)]


def verify_formula(formula: Formula, inputs: Sequence[Type]) -> None:
    expect(len({each.shape for each in inputs}) <= 1, "a formula's operands have one shape")
    dtypes: list[DType] = [each.dtype for each in inputs]
    expect(formula.takes(dtypes), "a formula's functions take the types that they are given")
