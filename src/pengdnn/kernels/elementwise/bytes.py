"""Copies and clears runs of bytes whose length only a run knows, touching no byte outside them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from llvmlite import ir

from pengdnn.jit.code import I8, Code, Pointer, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size


@dataclass(frozen=True)
class Run:
    """`count` bytes, in equal pieces. The last overlaps the one before, so none is partial."""

    code: Code
    count: Size
    width: int
    repeats: int
    """Vectors of that width in a piece."""
    is_long: bool
    """It may have more than two pieces."""

    def copy(self, to: Pointer, source: Pointer) -> None:
        """The two are apart, or the same."""
        start, load = _bytes(self.code, source), self.code.ir.load
        self._fill(to, lambda at, kind: load(self.code.address(start + at), align=1, typ=kind))

    def clear(self, to: Pointer) -> None:
        self._fill(to, lambda at, kind: kind(None))

    def _fill(self, to: Pointer, vector: Callable[[Size, ir.Type], ir.Value]) -> None:
        code, start, span = self.code, _bytes(self.code, to), self.width * self.repeats

        def piece(first: Size) -> None:
            for at in (first + i * self.width for i in range(self.repeats)):
                value = vector(at, ir.VectorType(I8, self.width))
                code.ir.store(value, code.address(start + at), 1)

        for first in code.loop(0, self.count - span, span) if self.is_long else [0]:
            piece(first)
        piece(self.count - span)


def runs_of(code: Code, count: Size) -> Iterator[Run]:
    """Branches on the widest piece that fits. A loop over many such runs goes inside."""
    vector = 4 * code.target.lanes
    spans = [1 << level for level in reversed(range((4 * vector).bit_length()))]

    def widest_of(span: int, *shorter: int) -> Iterator[Run]:
        for is_short in code.branch(less(count, span)):
            if not is_short:
                yield Run(code, count, min(span, vector), max(span // vector, 1), span == spans[0])
            elif shorter:
                yield from widest_of(*shorter)

    return widest_of(*spans)


def _bytes(code: Code, pointer: Pointer) -> Pointer:
    return Pointer(code.address(pointer), DType.U8)
