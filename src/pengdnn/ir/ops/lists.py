"""Ragged rows as lists, and the ways between them and flat vectors.

A value of lists is int64 [rows, 2]: for each row, the address and the count of its items. So its
shape does not depend on the data, and it is cut into tiles as any matrix is. The value does not
know its items' type. The ops that read them do. An operand that does not fit makes a misfit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.ir.ops.calls import Called, guard_number
from pengdnn.ir.ops.views import Slice
from pengdnn.ir.value import Axes, Op, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Shape, Size, product
from pengdnn.kernels.elementwise.lists import OverLists
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.lists import Rows


def lists_type(rows: Size) -> Type:
    return Type(DType.I64, (rows, 2))


@dataclass(frozen=True)
class OfItems(Called):
    item: Type
    label: str = field(compare=False)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        misfit = guard_number(tile, FaultKind.MISFIT, f"{self.label}: its entries do not fit")
        return product(self.item.shape) * self.item.dtype.itemsize, misfit


@dataclass(frozen=True)
class Totals(Called):
    """How many items some lists have, and how many the longest has."""

    FUNCTION = "list_totals"

    def infer(self, *operands: Value) -> list[Type]:
        return [Type(DType.I64, ())] * 2


class Lengths(Slice):
    """The counts of some lists, as a column. Its type tells a reader that the operand is lists."""


@dataclass(frozen=True)
class Items(OfItems):
    """All of them, one list after another."""

    FUNCTION = "list_items"

    count: Size

    def infer(self, *operands: Value) -> Type:
        return Type(self.item.dtype, (self.count, *self.item.shape))


@dataclass(frozen=True)
class Coordinates(Called):
    """Each item's row, and its place in that."""

    FUNCTION = "list_coordinates"

    count: Size

    def infer(self, *operands: Value) -> Type:
        return Type(DType.I64, (self.count, 2))


@dataclass(frozen=True)
class Spans(Called):
    """Lists of the given lengths, whose items are not there to read."""

    FUNCTION = "spans"
    KEEPS_ROWS_APART = True

    label: str = field(compare=False)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (guard_number(tile, FaultKind.MISFIT, f"{self.label}: a length is out of range"),)

    def infer(self, *operands: Value) -> Type:
        return lists_type(operands[0].shape[0])


@dataclass(frozen=True)
class Cut(OfItems):
    """A vector, as lists that are as long as those of the second operand."""

    FUNCTION = "cut"

    def infer(self, *operands: Value) -> Type:
        return operands[1].type


@dataclass(frozen=True)
class Twin(Called):
    """The first operand's lists, which must be as long as the second's, as weights are as ids."""

    FUNCTION = "twin"
    KEEPS_ROWS_APART = True

    label: str = field(compare=False)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (guard_number(tile, FaultKind.MISFIT, f"{self.label}: two rows differ in length"),)

    def infer(self, *operands: Value) -> Type:
        return operands[0].type


@dataclass(frozen=True)
class Group(OfItems):
    """A vector, as lists by the row that the second operand gives each entry."""

    FUNCTION = "group"

    rows: Size
    needs_order: bool

    def infer(self, *operands: Value) -> Type:
        return lists_type(self.rows)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return *super().constants(tile), self.needs_order


@dataclass(frozen=True)
class Room(OfItems):
    """Lists as long as its first operand's, for a `MapLists` to fill."""

    FUNCTION = "room"
    KEEPS_ROWS_APART = True

    formula: Formula
    """With the operands after the first, it keeps two `MapLists` from sharing one."""

    def infer(self, *operands: Value) -> Type:
        return operands[0].type


@dataclass(frozen=True)
class MapLists(Op):
    """Its first operand is a `Room`. The formula's inputs follow."""

    formula: Formula
    items: tuple[DType | None, ...]
    """Of each operand. None for a matrix with one number for each row."""

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [0] * len(value.operands) if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        room, *operands = map(Rows, tile.operands, self.items)
        yield OverLists(tile.out, room, tuple(operands), self.formula)


@dataclass(frozen=True)
class Padded(OfItems):
    """Lists as a matrix, cut short or filled with the second operand, which is one item."""

    FUNCTION = "padded"
    KEEPS_ROWS_APART = True

    width: Size

    def infer(self, *operands: Value) -> Type:
        return Type(self.item.dtype, (operands[0].shape[0], self.width, *self.item.shape))


@dataclass(frozen=True)
class Scatter(OfItems):
    """Of coordinates, the values that go there, and the one that goes everywhere else."""

    FUNCTION = "scatter"

    shape: Shape
    needs_order: bool

    def infer(self, *operands: Value) -> Type:
        return Type(self.item.dtype, self.shape)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return *super().constants(tile), self.needs_order

    def sizes(self) -> Shape:
        return self.shape


@dataclass(frozen=True)
class TruePositions(Called):
    """One list: where a vector of bools is true."""

    FUNCTION = "true_positions"

    def infer(self, *operands: Value) -> Type:
        return lists_type(1)


@dataclass(frozen=True)
class Filling(Called):
    """For each row, the positions of the n entries that name it. Row r of none gets n + r."""

    FUNCTION = "filling"

    rows: Size
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> Type:
        return lists_type(self.rows)

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return (guard_number(tile, FaultKind.MISFIT, f"{self.label}: a row is out of range"),)


@dataclass(frozen=True)
class Distinct(Called):
    """One list of where each number first stands, and then each entry's place in that list."""

    FUNCTION = "distinct"
    CYCLES_FOR_AN_ELEMENT = 50

    def infer(self, *operands: Value) -> list[Type]:
        return [lists_type(1), operands[0].type]
