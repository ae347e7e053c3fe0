"""Covers the rows and columns of one block with tiles, in the shapes that suit them."""

from collections.abc import Iterator
from dataclasses import replace

from pengdnn.jit.code import Code, Pointer, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, minimum
from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.gemm.multipliers import FMA
from pengdnn.kernels.gemm.tile import KBlock, Panels
from pengdnn.kernels.loops import even_pieces
from pengdnn.kernels.view import CACHE_LINE, View


def tiles(
    block: KBlock,
    blocking: Blocking,
    row: Size,
    row_end: Size,
    column: Size,
    column_end: Size,
    room: View | None = None,
) -> None:
    """Full tiles, a panel at a time, then the remaining rows while the panels are still cached.

    With `room`, the full tiles share one widened copy of each panel.
    """
    code, mr, count = block.code, blocking.mr, row_end - row
    is_thin = isinstance(count, int) and count > mr and _takes_tall_tiles(block, blocking.n)
    spare = 0 if is_thin else code.let(count % mr)
    for _ in code.when(less(row + spare, row_end)):
        for start, width in _strips(code, blocking.n, column, column_end, code.target.nr):
            if _takes_tall_tiles(block, width):
                # Unrolled any further, LLVM runs out of registers.
                tall = replace(block, multiplier=replace(FMA, unroll=code.target.fma_lanes))
                for first, rows in _tall_tiles(code, row, row_end - spare, mr):
                    tall.tile(first, rows, start, width)
            else:
                for fitted in _fitted(block, width):
                    _panel(fitted, blocking, row, row_end - spare, start, width, room)
    widens = block.b.start.dtype.itemsize * blocking.multiplier.per_word < DType.F32.itemsize
    for rows in code.switch(spare, range(1, mr)):
        most = blocking.tile_columns(rows, widens)
        for start, width in _strips(code, blocking.n, column, column_end, most):
            block.tile(row_end - rows, rows, start, width)


def _fitted(block: KBlock, width: Size) -> Iterator[KBlock]:
    """Branches on a last panel's run-time width, so that its tiles compute no empty vectors."""
    if isinstance(width, int):
        yield block
        return
    code, lanes = block.code, block.code.target.lanes
    for vectors in code.switch(ceil_div(width, lanes), range(1, code.target.nr // lanes + 1)):
        yield replace(block, vectors=vectors)


def _panel(
    block: KBlock,
    blocking: Blocking,
    row: Size,
    end: Size,
    column: Size,
    width: Size,
    room: View | None,
) -> None:
    code, mr, spans = block.code, blocking.mr, [(block, row, end)]
    if room:
        copy = room.pointer(code)
        widened = replace(block, b=Panels(copy, column, code.target.nr, 0))
        spans = [(replace(block, copy=copy), row, row + mr), (widened, row + mr, end)]
    for source, top, bottom in spans:
        for first in code.loop(top, bottom, mr):
            upcoming = _upcoming(block, blocking, column, (first - row) // mr)
            replace(source, upcoming=upcoming).tile(first, mr, column, width)


def _takes_tall_tiles(block: KBlock, columns: Size) -> bool:
    """Whether tiles get more rows: at one vector a row, MR sums cannot hide an FMA's latency."""
    is_one_vector = isinstance(columns, int) and columns <= block.code.target.lanes
    return is_one_vector and block.multiplier == FMA and block.has_fixed_rows


def _tall_tiles(code: Code, row: Size, end: Size, mr: int) -> Iterator[tuple[Size, int]]:
    """Each tile's first row and height. A known count is cut evenly; any other is whole MRs."""
    if isinstance(count := end - row, int):
        yield from ((row + first, rows) for first, rows in even_pieces(code, count, 2 * mr))
        return
    middle = code.let(end - count % (2 * mr))
    for top, bottom, rows in (row, middle, 2 * mr), (middle, end, mr):
        for first in code.loop(top, bottom, rows):
            yield first, rows


def _upcoming(block: KBlock, blocking: Blocking, column: Size, tile: Size) -> Pointer | None:
    """The part of the next panel that this tile prefetches, so that no tile waits for it."""
    if not blocking.prefetches:
        return None
    code, b, multiplier = block.code, block.b, blocking.multiplier
    panel = code.address(b.start + (column // code.target.nr + 1) * b.panel_stride)
    pass_bytes = multiplier.unroll * multiplier.depth * code.target.nr * b.start.dtype.itemsize
    share = blocking.kc // multiplier.depth // multiplier.unroll * CACHE_LINE
    return code.pin(Pointer(panel, DType.U8, minimum(tile, pass_bytes // CACHE_LINE - 1) * share))


def _strips(code: Code, n: Size, start: Size, end: Size, width: int) -> Iterator[tuple[Size, Size]]:
    """Covers a group's columns with tiles. Only N's last group can leave any over."""
    whole = start
    if less(n, width) is not True:
        whole = code.let(end if n % width == 0 else start + (end - start) // width * width)
        for column in code.loop(start, whole, width):
            yield column, width
    if not isinstance(n, int):
        for column in code.loop(whole, end, code.target.nr):
            yield column, code.let(minimum(code.target.nr, end - column))
    elif n % width:
        for _ in code.when(less(whole, end)):
            yield n - n % width, n % width
