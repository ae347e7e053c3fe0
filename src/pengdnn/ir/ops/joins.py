"""Ops whose result is made of their operands, unchanged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pengdnn.ir.ops.reductions import AlongAxis
from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect, with_size
from pengdnn.jit.size import Size, total
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View


class Assembly(Op):
    """The scheduler has its operands computed in their slots where it can. It copies the rest."""

    def slots(self, out: View, parts: Sequence[Value]) -> Iterator[View]:
        """The part of `out` that each operand fills."""
        raise NotImplementedError

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        for slot, part in zip(
            self.slots(tile.out, tile.value.operands), tile.operands, strict=True
        ):
            if not part.is_at(slot):
                yield Elementwise(slot, (part,))


@dataclass(frozen=True)
class Concat(AlongAxis, Assembly):
    axis: int

    def infer(self, *operands: Value) -> Type:
        length = total(part.shape[self.axis] for part in operands)
        return Type(operands[0].dtype, with_size(operands[0].shape, self.axis, length))

    def verify(self, value: Value) -> None:
        kinds = {(part.dtype, with_size(part.shape, self.axis, 0)) for part in value.operands}
        expect(len(kinds) == 1, "the parts of a concat differ along its axis alone")

    def slots(self, out: View, parts: Sequence[Value]) -> Iterator[View]:
        start: Size = 0
        for part in parts:
            yield out.slice(self.axis, start, part.shape[self.axis])
            start += part.shape[self.axis]


@dataclass(frozen=True)
class Store(Assembly):
    """An output's buffer. Only the scheduler makes these."""

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def verify(self, value: Value) -> None:
        expect(False, "a graph holds no stores before it is scheduled")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes:
        return [axis]

    def slots(self, out: View, parts: Sequence[Value]) -> Iterator[View]:
        yield out


@dataclass(frozen=True)
class Repeat(Op):
    """Its operand tiled along an axis. Rules move work in front of it, and then spell it out."""

    axis: int
    count: Size

    def infer(self, *operands: Value) -> Type:
        (x,) = operands
        return Type(x.dtype, with_size(x.shape, self.axis, x.shape[self.axis] * self.count))
