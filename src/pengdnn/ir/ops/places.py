"""Ops that read or write where each row of a batch says."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect, with_size
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.lookups.places import PickEach, PutEach


@dataclass(frozen=True)
class Pick(Op):
    """One position of each sequence, by a vector of them. Their axis stays, with size 1."""

    batch_axis: int
    axis: int
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> Type:
        return Type(operands[0].dtype, with_size(operands[0].shape, self.axis, 1))

    def verify(self, value: Value) -> None:
        x, positions = value.operands
        expect(positions.shape == (x.shape[self.batch_axis],), "each sequence has one position")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [axis, 0] if axis == self.batch_axis else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        (x, positions), leading = tile.operands, (self.batch_axis, self.axis)
        order = [*leading, *(axis for axis in range(x.rank) if axis not in leading)]
        out = tile.out.transpose([order[1], order[0], *order[2:]]).at([0])
        guard = tile.guard(FaultKind.BAD_ID, self.label, tile.value.operands[1])
        yield PickEach(out, x.transpose(order), positions, Passed(tile.first), guard)


@dataclass(frozen=True)
class Put(Op):
    """x[b, places[b, i]] = values[b, i], or +=, on a copy of x. Of equal places, the last wins."""

    adds: bool
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def verify(self, value: Value) -> None:
        x, places, values = value.operands
        is_alike = values.type == Type(x.dtype, places.shape + x.shape[2:])
        expect(is_alike and places.shape[:1] == x.shape[:1], "each place has its values")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [0, 0, 0] if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        x, places, values = tile.operands
        guard = tile.guard(FaultKind.BAD_ID, self.label, tile.value.operands[1])
        yield Elementwise(tile.out, (x,))
        yield PutEach(tile.out, places, values, self.adds, 0, x.shape[1], Passed(tile.first), guard)
