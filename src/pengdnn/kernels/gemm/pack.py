"""Packed B is [panel][step][NR columns][k in the step], as the micro-kernel reads it.

Elements keep their type, and zeros fill K's last step. For f32, a step is one element.
The columns that pad the last panel are unspecified: they only reach lanes that are never stored.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from llvmlite import ir

from pengdnn.jit.code import I64, Code, Pointer, equal, less
from pengdnn.jit.size import Size, minimum, product
from pengdnn.jit.vector import Vec, transpose
from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.gemm.multipliers import FMA, Multiplier
from pengdnn.kernels.gemm.words import pieces, vector_within
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, indices
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Pack(Kernel):
    """Each matrix of a stack becomes one row of `out`."""

    out: View
    b: View
    multiplier: Multiplier = FMA

    def emit(self, code: Code) -> None:
        *batch, k, n = self.b.shape
        blocking = Blocking(code.target, k, n, self.multiplier)
        for index in indices(code, tuple(batch)):
            pack_block(code, self.out.pointer(code, index), self.b.at(index), blocking)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape) // 2


def pack_block(code: Code, packed: Pointer, b: View, blocking: Blocking) -> None:
    """Packs a matrix, or some columns of one of its K blocks."""
    down, across = b.strides
    if isinstance(down, int) or isinstance(across, int):
        (_pack_rows if across == 1 else _pack_columns)(code, packed, b, blocking)
        return
    # Only a run can tell which way b is contiguous.
    for has_rows in code.branch(equal(across, 1)):
        if has_rows:
            _pack_rows(code, packed, replace(b, strides=(down, 1)), blocking)
        for has_columns in () if has_rows else code.branch(equal(down, 1)):
            turned = replace(b, strides=(1, across)) if has_columns else b
            _pack_columns(code, packed, turned, blocking)


def _pack_rows(code: Code, packed: Pointer, b: View, blocking: Blocking) -> None:
    nr, lanes, step = code.target.nr, code.target.lanes, blocking.multiplier.depth
    depth, columns = b.shape

    def copy(to: Pointer, k: Size, left: Size, column: Size, count: Size) -> None:
        sources = [k, *(k + minimum(i, left - 1) for i in range(1, step))]
        rows = [Spot(code, (source, column), 1, count).load(b) for source in sources]
        _store_step(to + k * nr, rows, left)

    panels = code.let(columns // nr)
    for index, left in pieces(code, depth, step):
        for panel in code.loop(0, panels):
            for i in range(0, nr, lanes):
                to = packed + panel * blocking.panel_size + i * step
                copy(to, index * step, left, panel * nr + i, lanes)
    for vector, count in pieces(code, columns - panels * nr, lanes):
        to = code.pin(packed + panels * blocking.panel_size + vector * lanes * step)
        for index, left in pieces(code, depth, step):
            copy(to, index * step, left, panels * nr + vector * lanes, count)


def _pack_columns(code: Code, packed: Pointer, b: View, blocking: Blocking) -> None:
    """Squares are read along K, which is contiguous for a transposed B, and turned in registers."""
    nr, lanes, step = code.target.nr, code.target.lanes, blocking.multiplier.depth
    (depth, columns), height = b.shape, max(lanes, step)
    for vector, width in pieces(code, columns, lanes):
        column = vector * lanes
        to = code.pin(packed + column // nr * blocking.panel_size + column % nr * step)
        sources = [column + code.let(minimum(i, width - 1)) for i in range(lanes)]
        for index, left in pieces(code, depth, height):
            k, rows = index * height, list[Vec]()
            for start in range(0, height, lanes):
                at, count = vector_within(code, start, left)
                rows += transpose([Spot(code, (k + at, j), 0, count).load(b) for j in sources])
            for i in range(0, height, step):
                for _ in code.when(less(i, left)):
                    _store_step(to + (k + i) * nr, rows[i : i + step], left - i)


def _store_step(to: Pointer, rows: Sequence[Vec], left: Size) -> None:
    """Each column's elements side by side, with zeros after the first `left` rows."""
    code, bits = rows[0].code, 8 * to.dtype.itemsize
    build, joined = code.ir, rows[0].value
    if len(rows) > 1:
        kind = ir.VectorType(ir.IntType(bits * len(rows)), code.target.lanes)
        joined = build.zext(joined, kind)
        for i, row in enumerate(rows[1:], 1):
            shifted = build.shl(build.zext(row.value, kind), kind(bits * i))
            is_inside = build.icmp_signed("<", I64(i), code.integer(left))
            joined = build.or_(joined, build.select(is_inside, shifted, kind(None)))
    build.store(joined, code.address(to), to.dtype.itemsize)
