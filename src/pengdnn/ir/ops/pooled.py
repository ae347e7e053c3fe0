"""Lookups that combine the entries of each row, and the tables that they read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size, total
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.lists import Rows
from pengdnn.kernels.lookups.pooled import Pooled, Pooling
from pengdnn.kernels.lookups.tables import Table


@dataclass(frozen=True)
class Partitioned(Op):
    """A table that is stored in parts. Only lookups read it, and a pass gives them the parts."""

    is_interleaved: bool

    def infer(self, *operands: Value) -> Type:
        rows = total(part.shape[0] for part in operands)
        return Type(operands[0].dtype, with_size(operands[0].shape, 0, rows))


@dataclass(frozen=True)
class PooledLookup(Op):
    """Its operands are its sources, all matrices or all lists, and then a table's parts, if any."""

    IS_LOOKUP = True

    pooling: Pooling
    items: tuple[DType | None, ...]
    """For each source that holds lists, their items' type."""
    is_interleaved: bool
    label: str = field(compare=False)

    def parts(self, value: Value) -> tuple[Value, ...]:
        return value.operands[len(self.items) :]

    def infer(self, *operands: Value) -> Type:
        width = 1 if self.pooling.ids is None else operands[-1].shape[1]
        if blocks := len(self.pooling.readings):
            width = blocks * (width - 1)
        return Type(DType.F32, (operands[0].shape[0], width))

    def verify(self, value: Value) -> None:
        sources = value.operands[: len(self.items)]
        expect(len({source.shape for source in sources}) == 1, "a lookup's sources have one shape")
        expect(bool(self.parts(value)) == (self.pooling.ids is not None), "ids go with a table")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [0] * len(self.items) + [None] * len(self.parts(value)) if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        sources, parts = (
            tuple(map(Rows, tile.operands, self.items)),
            tile.operands[len(self.items) :],
        )
        table = Table.of(parts, self.is_interleaved, tile.target) if parts else None
        guard = tile.guard(FaultKind.BAD_ID, self.label, tile.value.operands[self.pooling.ids or 0])
        yield Pooled(tile.out, table, sources, self.pooling, Passed(tile.first), guard)
