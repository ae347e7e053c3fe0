"""How generated code reads ragged rows. A list is two int64s: an address and a count."""

from dataclasses import dataclass

from pengdnn.jit.code import POINTER, Code, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size
from pengdnn.kernels.view import View


@dataclass(frozen=True)
class Row:
    first: Pointer
    stride: Size
    count: Size

    def at(self, index: Size) -> Pointer:
        return self.first + index * self.stride


@dataclass(frozen=True)
class Rows:
    """A matrix, or a list for each row."""

    view: View
    items: DType | None = None
    """Their type, if they are in lists."""

    def row(self, code: Code, number: Size) -> Row:
        start = self.view.pointer(code, [number])
        if self.items is None:
            return Row(start, self.view.strides[1], self.view.shape[1])
        address = code.ir.load(code.address(start), typ=POINTER)
        return Row(Pointer(address, self.items), 1, code.load_integer(start + 1))

    def first_item(self, code: Code, number: Size) -> Pointer:
        """For a prefetch, which needs no branch: an empty list gives some other word."""
        row = self.row(code, number)
        if self.items is None:
            return row.first
        is_empty = code.ir.icmp_signed("==", code.integer(row.count), code.integer(0))
        spare = code.address(self.view.pointer(code, [number, 1]))
        return Pointer(code.ir.select(is_empty, spare, row.first.base), self.items)
