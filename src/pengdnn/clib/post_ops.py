"""Ops that do what a table says: any chain of post-ops, between any types and strides.

The library cannot compile a program for each description that a caller may bring. So its programs
fetch and finish their tiles through these ops. `native/hosts/clib/jobs.h` writes the table, in
which a *job* is a list of *steps*, and a step calls one of `routines.py` on a block in cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from llvmlite import ir as llvm_ir

from pengdnn.clib.routines import SIGNATURE
from pengdnn.ir import Op, Tile, Type, Value
from pengdnn.ir.value import Axes, with_size
from pengdnn.jit.code import I64, Code, Pointer, equal, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, ceil_div, if_less, maximum, minimum, product
from pengdnn.jit.stack import local_array
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target

# The words of Call, Jobs::Job, Jobs::Step and Jobs::Place, in that order.
_AXES = 14
_INPUTS, _MATRIX, _JOBS, _STEPS, _OWN = range(5)
_FIRST_STEP, _END_STEP, _RANK, _ROWS, _CUTS_ROWS, _DIMS = range(6)
_ROUTINE, _NUMBERS, _PLACES = range(3)
_SOURCE, _ITEM_BYTES, _OFFSET, _STRIDES = range(4)
_JOB_WORDS, _PLACE_WORDS = _DIMS + _AXES, _STRIDES + _AXES
_STEP_WORDS = _PLACES + 3 * _PLACE_WORDS
# Sources other than the inputs, as in tensor.h. Those above the tile have their addresses at the
# end of the call, and those below it are rooms.
_TILE, _FIRST_ROOM = -4, -5
CALL_WORDS = _OWN - _TILE - 1
_FINISHING, _FETCHING = range(2)
# The floats in a block. Two rooms of this size, and the block's operands, stay in L1.
_ROOM = 2048
# A guess at the cycles for one step on a vector.
_STEP_CYCLES = 3

Range = tuple[Size, Size]


@dataclass(frozen=True)
class Fetch(Op):
    """The caller's x as a plain matrix. Its operand is the call."""

    type: Type
    axis: int

    def infer(self, *operands: Value) -> Type:
        return self.type

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None] if axis == self.axis else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield _on_tile(tile, tile.out, tile.value.shape, _FETCHING, 1)


@dataclass(frozen=True)
class Finish(Op):
    """Takes the call and a matrix, and leaves the matrix's post-ops in the caller's output.

    Its own result is empty.
    """

    axis: int
    post_ops: Size

    def infer(self, *operands: Value) -> Type:
        return Type(DType.U8, with_size(operands[1].shape, 1 - self.axis, 0))

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None, axis] if axis == self.axis else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        whole = tile.value.operands[1].shape
        yield _on_tile(tile, tile.operands[1], whole, _FINISHING, self.post_ops + 1)


@dataclass(frozen=True)
class DoJobs(Op):
    """Does all of the table, in `items` equal shares of each job. Its own result is empty."""

    items: Size
    jobs: Size
    post_ops: Size

    def infer(self, *operands: Value) -> Type:
        return Type(DType.U8, (self.items, 0))

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None] if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield _Shares(tile.out, tile.operands[0], tile.first, self.items, self.jobs, self.post_ops)


def _on_tile(tile: Tile, view: View, whole: Shape, job: int, steps: Size) -> Kernel:
    assert view.strides[1] == 1
    corner = (tile.first, 0) if tile.axis == 0 else (0, tile.first)
    return _OnTile(view, tile.operands[0], job, whole[0], corner, steps)


@dataclass(frozen=True)
class _OnTile(Kernel):
    out: View
    """The tile, which the job reads or writes."""
    call: View
    job: int
    matrix_rows: Size
    corner: tuple[Size, Size]
    steps: Size

    def emit(self, code: Code) -> None:
        walk = _Walk(code, self.call.pointer(code), self.job)
        row = code.let(code.load_integer(walk.call + _MATRIX) * self.matrix_rows + self.corner[0])
        (height, width), column = self.out.shape, self.corner[1]
        walk.run((row, row + height), (column, column + width), self.out)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape) * self.steps * _STEP_CYCLES // target.lanes


@dataclass(frozen=True)
class _Shares(Kernel):
    out: View
    call: View
    first: Size
    items: Size
    jobs: Size
    post_ops: Size

    def emit(self, code: Code) -> None:
        bounds, count = local_array(code, DType.I64, 4), self.out.shape[0]
        for job in code.loop(0, self.jobs):
            walk = _Walk(code, self.call.pointer(code), job)
            for i, bound in enumerate((0, walk.field(_DIMS), 0, walk.field(_ROWS))):
                code.store_integer(bounds + i, bound)
            for _ in code.when(less(count, self.items)):
                cut = code.pin(bounds + 2 * walk.field(_CUTS_ROWS))
                extent = code.load_integer(cut + 1)
                each, spare = code.let(extent // self.items), code.let(extent % self.items)
                for i, item in enumerate((self.first, self.first + count)):
                    code.store_integer(cut + i, each * item + spare * item // self.items)
            left, right, top, bottom = (code.load_integer(bounds + i) for i in range(4))
            walk.run((top, bottom), (left, right), None)

    def cycles(self, target: Target) -> Size:
        return self.out.shape[0] * (1 + self.post_ops * _STEP_CYCLES) * 16 // target.lanes


class _Walk:
    """Takes some rows and columns of one job through its steps, a block at a time."""

    def __init__(self, code: Code, call: Pointer, job: Size) -> None:
        self.code, self.call = code, call
        self.job = code.pin(self.follow(call + _JOBS) + job * _JOB_WORDS)

    def field(self, word: Size) -> Size:
        return self.code.load_integer(self.job + word)

    def run(self, rows: Range, columns: Range, tile: View | None) -> None:
        code, (left, right) = self.code, columns
        rooms, index = local_array(code, DType.F32, 2 * _ROOM), local_array(code, DType.I64, _AXES)
        first, end = self.field(_FIRST_STEP), self.field(_END_STEP)
        steps = code.pin(self.follow(self.call + _STEPS))

        def take(step: Size, row: Size, y: Size, x: Size, shape: Range) -> None:
            part = tile and tile.slice(0, row + y - rows[0], 1).slice(1, x - left, 1)
            block = _Block(self, index, (y, x), shape, rooms, part)
            block.take(code.pin(steps + step * _STEP_WORDS))

        for row, top, bottom in self._matrices(rows, index):
            # A lone step has nothing to keep in cache.
            for is_alone in code.branch(equal(first + 1, end)):
                if is_alone:
                    take(first, row, top, left, (bottom - top, right - left))
                    continue
                width = code.let(maximum(minimum(right - left, _ROOM), 1))
                height = code.let(_ROOM // width)
                for y in code.loop(top, bottom, height):
                    for x in code.loop(left, right, width):
                        shape = (
                            code.let(minimum(height, bottom - y)),
                            code.let(minimum(width, right - x)),
                        )
                        for step in code.loop(first, end):
                            take(step, row, y, x, shape)

    def _matrices(self, rows: Range, index: Pointer) -> Iterator[tuple[Size, Size, Size]]:
        """The number of each one's row 0, and its rows that are wanted. `index` is set for it."""
        code, height, rank = self.code, self.field(_DIMS + 1), self.field(_RANK)
        state = local_array(code, DType.I64, 3)
        for i, number in enumerate((0, 1)):
            code.store_integer(state + i, number)
        for _ in code.when(less(2, rank), likely=False):
            code.store_integer(state, rows[0] // maximum(height, 1))
            code.store_integer(state + 1, ceil_div(rows[1], maximum(height, 1)))
        for matrix in code.loop(code.load_integer(state), code.load_integer(state + 1)):
            code.store_integer(state + 2, matrix)
            for axis in code.loop(2, rank):
                rest, size = code.load_integer(state + 2), self.field(_DIMS + axis)
                code.store_integer(index + axis, rest % size)
                code.store_integer(state + 2, rest // size)
            row = code.let(matrix * height)
            yield row, code.let(maximum(rows[0] - row, 0)), code.let(minimum(rows[1] - row, height))

    def follow(self, word: Pointer) -> Pointer:
        return Pointer(
            self.code.ir.load(self.code.address(word), typ=llvm_ir.PointerType()), DType.I64
        )


@dataclass(frozen=True)
class _Block:
    walk: _Walk
    index: Pointer
    corner: tuple[Size, Size]
    shape: tuple[Size, Size]
    rooms: Pointer
    tile: View | None
    """From the block's corner on."""

    def take(self, step: Pointer) -> None:
        code, (rows, columns) = self.walk.code, self.shape
        out, x = (self._locate(step + _PLACES + i * _PLACE_WORDS) for i in range(2))
        y = self._locate(step + _PLACES + 2 * _PLACE_WORDS, x)
        # Short rows would leave vectors part-filled, so they become one long row where they can.
        gaps = [pitch - columns * stride for _, pitch, stride in (out, x, y)]
        is_cut = code.let(maximum(*gaps, 0) - minimum(*gaps, 0))
        shape = if_less(0, is_cut, rows, 1), if_less(0, is_cut, columns, rows * columns)
        pointers = (
            code.ir.inttoptr(code.integer(at), llvm_ir.PointerType()) for at, _, _ in (out, x, y)
        )
        sizes = map(code.integer, (*shape, *out[1:], *x[1:], y[1]))
        routine = code.ir.inttoptr(
            code.integer(code.load_integer(step + _ROUTINE)), SIGNATURE.as_pointer()
        )
        code.ir.call(routine, [*pointers, code.address(step + _NUMBERS), *sizes])

    def _locate(self, place: Pointer, unused: Shape = ()) -> tuple[Size, Size, Size]:
        """The address of the block's corner, and its row and column strides.

        A place whose items have no bytes is not read, and gives `unused`.
        """
        code, walk, load = self.walk.code, self.walk, self.walk.code.load_integer
        found, source = local_array(code, DType.I64, 3), load(place + _SOURCE)

        def settle(*numbers: Size) -> None:
            for i, number in enumerate(numbers):
                code.store_integer(found + i, number)

        def address(pointer: Pointer) -> Size:
            return code.named(code.ir.ptrtoint(code.address(pointer), I64))

        for is_ours in code.branch(less(source, _TILE + 1)):
            if is_ours:
                settle(address(self.rooms + (_FIRST_ROOM - source) * _ROOM), self.shape[1], 1)
                for _ in code.when(bool(unused) and equal(load(place + _ITEM_BYTES), 0)):
                    settle(*unused)
                for _ in code.when(self.tile is not None and equal(source, _TILE)):
                    assert self.tile
                    settle(address(self.tile.pointer(code)), *self.tile.strides)
                continue
            stride, pitch = load(place + _STRIDES), load(place + _STRIDES + 1)
            settle(load(place + _OFFSET) + self.corner[0] * pitch + self.corner[1] * stride)
            for axis in code.loop(2, walk.field(_RANK)):
                settle(load(found) + load(self.index + axis) * load(place + _STRIDES + axis))
            given = load(walk.follow(walk.call + _INPUTS) + maximum(source, 0))
            start = if_less(source, 0, load(walk.call + CALL_WORDS + minimum(source, -1)), given)
            settle(start + load(found) * load(place + _ITEM_BYTES), pitch, stride)
        return load(found), load(found + 1), load(found + 2)
