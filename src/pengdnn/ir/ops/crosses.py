from dataclasses import dataclass, field
from math import prod

from pengdnn.ir.ops.calls import Called, guard_number
from pengdnn.ir.ops.lists import lists_type
from pengdnn.ir.value import Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Shape, Size

MOST_COLUMNS = 32


@dataclass(frozen=True)
class Cross(Called):
    """For each row, every way to pick one item from each operand. The last one varies fastest.

    Fingerprints are mixed, and strings are joined. If all operands are matrices, so is the result.
    """

    FUNCTION = "cross"
    IS_DIVISIBLE = KEEPS_ROWS_APART = True
    CYCLES_FOR_AN_ELEMENT = 20

    rows: Size
    widths: tuple[int, ...]
    """Of each operand, or -1 for lists."""
    dtype: DType
    label: str = field(compare=False)
    seed: int | None = None
    """What the first fingerprint is mixed into, if anything."""
    buckets: int = 0
    separator: bytes = b""

    def infer(self, *operands: Value) -> Type:
        is_dense = min(self.widths) >= 0
        return (
            Type(self.dtype, (self.rows, prod(self.widths))) if is_dense else lists_type(self.rows)
        )

    def constants(self, tile: Tile) -> tuple[object, ...]:
        misfit = guard_number(tile, FaultKind.MISFIT, f"{self.label}: a row has too many crosses")
        mixing = self.dtype is DType.I64, self.seed is not None, self.seed or 0, self.buckets
        return list(self.widths), *mixing, self.separator, misfit

    def sizes(self) -> Shape:
        return (self.rows,)
