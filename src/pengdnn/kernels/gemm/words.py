"""Turns rows of A into the words that the micro-kernel broadcasts. An f32 A is read in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from llvmlite import ir

from pengdnn.jit import memory
from pengdnn.jit.code import I64, Code, less
from pengdnn.jit.size import Size, ceil_div, maximum, minimum
from pengdnn.jit.vector import Vec, constant, shuffle
from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.gemm.multipliers import Multiplier
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import View


def stage_rows(code: Code, a: View, row: Size, end: Size, room: View, blocking: Blocking) -> View:
    """Copies some rows of one K block into `room`, as [rows, steps] with zeros after K.

    The result is indexed by A's own row numbers.
    Where an instruction takes two rows, they alternate step by step in the room of both.
    """
    multiplier, lanes, pitch = blocking.multiplier, code.target.lanes, blocking.pitch
    together, width = multiplier.rows, lanes * multiplier.per_word
    shape = end, code.let(ceil_div(a.shape[1], multiplier.depth))
    staged = replace(
        room, shape=shape, strides=(pitch, together**2), offset=room.offset - row * pitch
    )
    for first in code.loop(row, end, together):
        rows = [first, *(code.let(minimum(first + i, end - 1)) for i in range(1, together))]
        to = code.pin(staged.pointer(code, (first,)))
        for index, count in pieces(code, a.shape[1], width):
            vectors = [_words(code, a.at((i,)), index * width, count, multiplier) for i in rows]
            for i, vector in enumerate(zipped(vectors)):
                memory.store(to + (index * together + i) * lanes, vector)
    return staged


def zipped(rows: Sequence[Vec]) -> Sequence[Vec]:
    """Interleaves two rows by 64 bits, as the 2 x 2 instructions need. One row stays as it is."""
    half = rows[0].code.target.lanes // 2
    order = [i // 2 + i % 2 * half for i in range(2 * half)]
    return _by_doubles(rows, order[:half], order[half:])


def unzipped(vectors: Sequence[Vec]) -> Sequence[Vec]:
    lanes = vectors[0].code.target.lanes
    return _by_doubles(vectors, range(0, lanes, 2), range(1, lanes, 2))


def _by_doubles(vectors: Sequence[Vec], *orders: Sequence[int]) -> Sequence[Vec]:
    if len(vectors) == 1:
        return vectors
    code, like = vectors[0].code, vectors[0]
    a, b = (code.ir.bitcast(x.value, ir.VectorType(I64, code.target.lanes // 2)) for x in vectors)
    shuffled = (shuffle(code, a, b, order) for order in orders)
    return [replace(like, value=code.ir.bitcast(x, like.value.type)) for x in shuffled]


def pieces(code: Code, length: Size, width: int) -> Iterator[tuple[Size, Size]]:
    """The number of each piece, and its length."""
    whole = code.let(length // width)
    for index in code.loop(0, whole):
        yield index, width
    for _ in code.when(length % width != 0 and less(whole * width, length)):
        yield whole, code.let(length - whole * width)


def vector_within(code: Code, start: int, length: Size) -> tuple[Size, Size]:
    """Where to load the vector at `start`, and its count. Past the end, it is the last element."""
    count = maximum(minimum(length - start, code.target.lanes), 1)
    return start and code.let(minimum(start, length - 1)), code.let(count)


def _words(code: Code, row: View, k: Size, count: Size, multiplier: Multiplier) -> Vec:
    lanes, zero = code.target.lanes, constant(code, 0, row.dtype)
    if row.strides == (1,) and count == lanes * multiplier.per_word:
        return multiplier.load(code, row.pointer(code, (k,)))
    parts = []
    for start in range(0, lanes * multiplier.per_word, lanes):
        at, inside = vector_within(code, start, count)
        part = Spot(code, (k + at,), 0, inside).load(row)
        parts.append(memory.first_lanes(code, count - start).select(part, zero).value)
    while len(parts) > 1:
        joined = range(2 * parts[0].type.count)
        parts = [shuffle(code, a, b, joined) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return multiplier.words_of(code, parts[0], row.dtype)
