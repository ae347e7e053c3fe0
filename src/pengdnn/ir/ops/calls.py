"""Ops that a function of the runtime computes, and the one that makes a size of a number."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from pengdnn.ir.value import Op, Tile, Type, Value, expect
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind, encode
from pengdnn.jit.size import Shape, Size, product, total
from pengdnn.kernels.calls import Call
from pengdnn.kernels.kernel import Kernel


class Called(Op):
    """It takes whole, row-major values, between stages of generated code.

    All calls of one function that are ready together share a phase, and add no code.
    """

    IS_CALL = True
    FUNCTION: ClassVar[str]
    IS_DIVISIBLE: ClassVar[bool] = False
    """The function does only its `Frame::Share`, so threads can split one call."""
    KEEPS_ROWS_APART: ClassVar[bool] = False
    """A row of its results rests on that row of its operands, and on weights."""
    CYCLES_FOR_AN_ELEMENT: ClassVar[int] = 2
    """Of its results: a guess, from which the driver's running estimate starts."""

    @property
    def function(self) -> str:
        return self.FUNCTION

    def constants(self, tile: Tile) -> tuple[object, ...]:
        """What the function reads as it is made, in the terms of `program.encode`."""
        return ()

    def sizes(self) -> Shape:
        return ()

    def is_static(self, *operands: Value) -> bool:
        return False  # A preparation cannot call a function.

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        cost = total(product(out.shape) for out in tile.outs) * self.CYCLES_FOR_AN_ELEMENT
        constants, views = encode(self.constants(tile)), (*tile.outs, *tile.operands)
        yield Call(self.function, constants, views, cost, self.IS_DIVISIBLE, self.sizes())


def guard_number(tile: Tile, kind: FaultKind, label: str, operand: int = 0) -> Size:
    """For the function's `Frame::Fail`."""
    return tile.guard(kind, label, tile.value.operands[operand]).number.size


@dataclass(frozen=True)
class Measure(Called):
    """Its operand, an int64 scalar, is `size`. Otherwise the request is a misfit."""

    FUNCTION = "measure"

    size: Size
    limit: int | None
    """With one, `size` is a late symbol, and gets its value here. It must be from 0 to this."""
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> Type:
        return Type(DType.BOOL, (0,))

    def verify(self, value: Value) -> None:
        expect(value.operands[0].type == Type(DType.I64, ()), "a size is measured on an int64")

    def constants(self, tile: Tile) -> tuple[object, ...]:
        guard = guard_number(tile, FaultKind.MISFIT, self.label)
        return guard, self.limit or 0, self.limit is not None

    def sizes(self) -> Shape:
        return (self.size,)
