"""The loops around the micro-kernel: batches, K blocks, row blocks, column groups, tiles."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pengdnn.jit.code import POINTER, Code, Pointer, equal, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, if_less, maximum, minimum, product
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.gemm.blocking import LONGEST_CHAIN, Blocking
from pengdnn.kernels.gemm.cover import tiles
from pengdnn.kernels.gemm.multipliers import HalfSums, multiplier_for
from pengdnn.kernels.gemm.pack import pack_block
from pengdnn.kernels.gemm.tile import KBlock, Panels, Result
from pengdnn.kernels.gemm.words import stage_rows
from pengdnn.kernels.kernel import Divisible
from pengdnn.kernels.loops import indices
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target


@dataclass(frozen=True)
class Gemm(Divisible):
    """out = formula(a @ b, operands), for the column groups from `first_group` to `last_group`."""

    out: View
    a: View
    b: View
    """One matrix, or one for each of a's."""
    is_packed: bool
    """Then a lone matrix of b is flat, and each of several is one row."""
    operands: tuple[View, ...]
    formula: Formula
    workspace: View | None
    """Of `workspace_words`, or None where that is 0."""
    first_group: Size
    last_group: Size
    """Exclusive."""
    half_sums: HalfSums = field(default="never", kw_only=True)

    def blocking(self, target: Target) -> Blocking:
        multiplier = multiplier_for(target, self.a.dtype, self.b.dtype, self.half_sums)
        assert multiplier.a_type in (None, self.a.dtype)
        return Blocking(target, self.a.shape[-1], self.out.shape[-1], multiplier, self.is_packed)

    def workspace_words(self, target: Target) -> int:
        return sum(self._room_sizes(self.blocking(target)))

    def _rooms(self, blocking: Blocking) -> Iterator[View | None]:
        start, words = 0, blocking.multiplier.words
        for size in self._room_sizes(blocking):
            room = self.workspace if size else None
            yield room and replace(room.slice(0, start, size), dtype=words)
            start += size

    def _room_sizes(self, blocking: Blocking) -> tuple[int, ...]:
        """The words for a staged block of A, a packed group of B, and a widened panel."""
        target, size = blocking.target, self.b.dtype.itemsize
        is_narrow = blocking.multiplier.per_word == 1 and self.b.dtype is not DType.F32
        return (
            blocking.mc * blocking.pitch * (self.a.dtype is not DType.F32),
            blocking.kc * blocking.group * size // DType.F32.itemsize * (not self.is_packed),
            blocking.kc * target.nr * is_narrow,
        )

    def units(self, target: Target) -> Size:
        return self.blocking(target).groups

    def emit(self, code: Code) -> None:
        for a, b, result in matrices(code, self.a, self.b, self.out, self.formula, self.operands):
            self._product(code, a, b, result)

    def cycles(self, target: Target) -> Size:
        *rows, n = self.out.shape
        # Reading a matrix of B costs about as much as three rows' arithmetic.
        reads = 3 * product(self.b.shape[:-2])
        vectors = (product(rows) + reads) * self.a.shape[-1] * ceil_div(n, target.lanes)
        return vectors // (target.fma_pipes * self.blocking(target).multiplier.depth)

    def _depth(self, blocking: Blocking, b: View, rows: Size) -> Size:
        """Of a K block. Few rows are bound by reading an unpacked B, best done along its rows."""
        if self.is_packed or b.strides[1] != 1 or isinstance(blocking.k, int):
            return blocking.kc
        streams = blocking.target.tuning.unpacked_streams
        shallow = if_less(2, self.last_group - self.first_group, streams, blocking.kc)
        # The blocks of a long K show in the result, so they must not follow the rows.
        shallow = if_less(LONGEST_CHAIN, blocking.k, blocking.kc, shallow)
        return if_less(2 * blocking.target.mr, rows, blocking.kc, shallow)

    def _product(self, code: Code, a: View, b: View, result: Result) -> None:
        blocking, m = self.blocking(code.target), a.shape[0]
        kc = code.let(self._depth(blocking, b, m))
        group, multiplier = blocking.group, blocking.multiplier
        a_room, b_room, panel_room, *_ = self._rooms(blocking)
        groups = (0, 1) if blocking.groups == 1 else (self.first_group, self.last_group)
        k_blocks = code.let(maximum(ceil_div(blocking.k, kc), 1))
        for k_block in code.loop(0, k_blocks):
            k = k_block * kc
            depth = kc if blocking.k % kc == 0 and blocking.k != 0 else minimum(kc, blocking.k - k)
            depth = code.let(depth)
            ends = equal(k_block, 0), equal(k_block + 1, k_blocks)
            for row in code.loop(0, m, blocking.mc):
                row_end = code.let(minimum(row + blocking.mc, m))
                words = a.slice(1, k, depth)
                if a_room:
                    words = stage_rows(code, words, row, row_end, a_room, blocking)
                for index in code.loop(*groups):
                    column = index * group
                    columns = code.let(minimum(group, blocking.n - column))
                    if b_room:
                        part = b.slice(0, k, depth).slice(1, column, columns)
                        packed = Pointer(code.address(b_room.pointer(code)), b.dtype)
                        panels = _stage(code, part, column, row_end - row, packed, blocking)
                    else:
                        panels = Panels.packed(b.pointer(code), blocking, k)
                    block = KBlock(
                        code, words, panels, result, *ends, blocking.is_one_chain, multiplier
                    )
                    tiles(block, blocking, row, row_end, column, column + columns, panel_room)


def matrices(
    code: Code, a: View, b: View, out: View, formula: Formula, operands: tuple[View, ...]
) -> Iterator[tuple[View, View, Result]]:
    """Loops over a batch of products. Where they share B, as many as possible become one."""
    if b.rank > 2:
        out, a, b, *rest = collapse([out, a, b, *operands], keep_last=2)
    else:
        merged = collapse([out, a, *operands], keep_last=1)
        out, a, *rest = (v if v.rank > 1 else v.expand((1, *v.shape)) for v in merged)
    for index in indices(code, out.shape[:-2]):
        result = Result(out.at(index), formula, tuple(view.at(index) for view in rest))
        yield a.at(index), b.at(index[: max(b.rank - 2, 0)]), result


def _stage(
    code: Code, b: View, column: Size, rows: Size, packed: Pointer, blocking: Blocking
) -> Panels:
    """Makes a group of an unpacked B readable. Packing only pays if enough rows reuse it."""
    target = code.target
    is_readable = b.strides[1] == 1 and blocking.multiplier.depth == 1
    whole_vectors = blocking.n % target.lanes == 0 and isinstance(blocking.n, int)
    pitch, floats_in_l1 = b.strides[0], target.l1 // DType.F32.itemsize
    is_small = isinstance(blocking.k, int) and less(2 * blocking.k * pitch, floats_in_l1) is True
    compact = isinstance(pitch, int) and pitch >= 0 and (pitch <= blocking.group or is_small)
    if is_readable and whole_vectors and compact:
        return Panels(b.pointer(code), column, b.strides[0], target.nr)
    if not is_readable:
        pack_block(code, packed, b, blocking)
        return Panels(packed, column, target.nr, blocking.panel_size)

    # Tiles read whole vectors, so a ragged last panel is always packed.
    ragged = 0 if whole_vectors else b.shape[1] % target.nr
    packs = code.let(if_less(2 * target.mr, rows, 1, minimum(ragged, 1)))
    start = code.slot(POINTER)
    code.ir.store(code.address(b.pointer(code)), start)
    for _ in code.when(less(0, packs)):
        pack_block(code, packed, b, blocking)
        code.ir.store(code.address(packed), start)
    return Panels(
        Pointer(code.ir.load(start), b.dtype),
        column,
        code.let(if_less(0, packs, target.nr, b.strides[0])),
        code.let(if_less(0, packs, blocking.panel_size, target.nr)),
    )
