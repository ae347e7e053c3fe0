from dataclasses import dataclass

from llvmlite import ir

from pengdnn.jit.code import I8, POINTER, Code, Pointer, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, maximum, minimum, product
from pengdnn.jit.stack import local_array
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target

_BYTE = DType.U8


@dataclass(frozen=True)
class Join(Kernel):
    """Concatenates any number of row-major matrices whose widths are known only at run time.

    One loop goes over a table of the parts, so the code hardly grows with their number. A row is
    copied in pieces of one size, and the last overlaps the one before, so no tail loop is needed.
    """

    out: View
    parts: tuple[View, ...]

    def emit(self, code: Code) -> None:
        size, entries = self.out.dtype.itemsize, 2 * len(self.parts)
        table = local_array(code, DType.I64, entries)
        for number, part in enumerate(self.parts):
            code.ir.store(code.address(part.pointer(code)), code.address(table + 2 * number))
            code.store_integer(table + 2 * number + 1, part.shape[1] * size)
        rows, pitch = self.out.shape[0], code.let(self.out.strides[0] * size)
        # Rows go in blocks that stay in L1 until every part has been written into them.
        block = code.let(maximum(code.target.l1 // 2 // maximum(pitch, 1), 8))
        column = local_array(code, DType.I64, 1)
        for first in code.loop(0, rows, block):
            last = code.let(minimum(first + block, rows))
            code.store_integer(column, 0)
            for entry in code.loop(0, entries, 2):
                source = Pointer(code.ir.load(code.address(table + entry), typ=POINTER), _BYTE)
                width, start = code.load_integer(table + entry + 1), code.load_integer(column)
                goal = Pointer(code.address(self.out.pointer(code)), _BYTE, start)
                for _ in code.when(less(0, width)):
                    _Rows(code, goal, pitch, source, width, first, last).copy(size)
                code.store_integer(column, start + width)

    def cycles(self, target: Target) -> Size:
        return self.out.shape[0] * len(self.parts) * 2 + product(self.out.shape) // target.lanes


@dataclass(frozen=True)
class _Rows:
    """One part's rows from `first` up to `last`. Sizes are in bytes."""

    code: Code
    goal: Pointer
    pitch: Size
    source: Pointer
    width: Size
    first: Size
    last: Size

    def copy(self, piece: int) -> None:
        """Copies the rows in the largest pieces that fit, from `piece` up to four vectors."""
        code, width = self.code, self.width
        is_largest = piece == 16 * code.target.lanes
        for fits in code.branch(is_largest or less(width, 2 * piece)):
            if not fits:
                self.copy(2 * piece)
                continue
            for is_one_piece in code.branch(less(width, piece + 1)):
                for row in code.loop(self.first, self.last):
                    goal = code.pin(self.goal + row * self.pitch)
                    source = code.pin(self.source + row * width)
                    if not is_one_piece:
                        for at in code.loop(0, width - piece, piece) if is_largest else [0]:
                            _move(code, goal + at, source + at, piece)
                    _move(code, goal + (width - piece), source + (width - piece), piece)


def _move(code: Code, goal: Pointer, source: Pointer, count: int) -> None:
    step = min(count, 4 * code.target.lanes)
    kind = ir.IntType(8 * step) if step <= 8 else ir.VectorType(I8, step)
    for at in range(0, count, step):
        value = code.ir.load(code.address(source + at), align=1, typ=kind)
        code.ir.store(value, code.address(goal + at), align=1)
