from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size, product, typical
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.lookups import gather
from pengdnn.kernels.view import row_major


@dataclass(frozen=True)
class Gather(Op):
    """Entries of a table along an axis, by ids."""

    IS_LOOKUP = True

    axis: int
    label: str = field(compare=False)
    """What the error for a bad id calls this lookup."""
    fault: FaultKind = FaultKind.BAD_ID

    def infer(self, *operands: Value) -> Type:
        table, ids = operands
        before, after = table.shape[: self.axis], table.shape[self.axis + 1 :]
        return Type(table.dtype, before + ids.shape + after)

    def verify(self, value: Value) -> None:
        table, ids = value.operands
        expect(ids.dtype.is_integer and self.axis < table.rank, "a lookup takes a table and ids")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        if axis < self.axis:
            return [axis, None]
        return [None, axis - self.axis] if axis < self.axis + value.operands[1].rank else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        # An error gives an id's position among all the ids, and not within the tile.
        ids = tile.value.operands[1]
        steps = row_major(ids.shape)
        first: Size = 0
        if tile.axis is not None and tile.axis >= self.axis:
            first = tile.first * steps[tile.axis - self.axis]
        guard = tile.guard(self.fault, self.label, ids)
        table, part = tile.operands
        is_large = typical(product(table.shape)) * table.dtype.itemsize > tile.target.l1
        rows = table.slice(self.axis, 0, 1), Passed(table.shape[self.axis]), is_large
        yield gather.Gather(tile.out, *rows, part, self.axis, guard, Passed(first), steps)
