"""Loop skeletons over views, so that kernels say what to compute and not how to get there."""

from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.jit import memory
from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Shape, Size
from pengdnn.jit.vector import Vec
from pengdnn.kernels.view import View


@dataclass(frozen=True)
class Spot:
    """Up to a vector of elements: `count` of them along `axis`, from `index` on."""

    code: Code
    index: Shape
    axis: int
    count: Size

    def load(self, view: View) -> Vec:
        pointer = view.pointer(self.code, self.index)
        return memory.load(self.code, pointer, self.count, view.strides[self.axis])

    def store(self, view: View, vector: Vec) -> None:
        memory.store(
            view.pointer(self.code, self.index), vector, self.count, view.strides[self.axis]
        )


def indices(code: Code, shape: Shape) -> Iterator[Shape]:
    if not shape:
        yield ()
        return
    for first in code.loop(0, shape[0]):
        for rest in indices(code, shape[1:]):
            yield (first, *rest)


def even_pieces(code: Code, length: int, most: int) -> Iterator[tuple[Size, int]]:
    """Covers a length with the fewest pieces, as (start, count). Counts differ by one at most."""
    count, longer = divmod(length, max(-(-length // most), 1))
    middle = longer * (count + 1)
    for begin, end, step in (0, middle, count + 1), (middle, length, max(count, 1)):
        for start in code.loop(begin, end, step):
            yield start, step


def strips(code: Code, length: Size, unroll: int = 1) -> Iterator[list[tuple[Size, Size]]]:
    """Covers a length with groups of at most `unroll` vectors, each given as (start, count)."""
    lanes = code.target.lanes
    unrolled = code.let(length // (unroll * lanes) * (unroll * lanes))
    for start in code.loop(0, unrolled, unroll * lanes):
        yield [(start + i * lanes, lanes) for i in range(unroll)]
    if isinstance(length, int) and isinstance(unrolled, int):
        if unrolled < length:
            yield [(start, min(lanes, length - start)) for start in range(unrolled, length, lanes)]
        return
    whole = unrolled if unroll == 1 else code.let(length // lanes * lanes)
    for start in code.loop(unrolled, whole, lanes):
        yield [(start, lanes)]
    for _ in code.when(less(whole, length)):
        yield [(whole, code.let(length - whole))]


def spots(code: Code, shape: Shape, unroll: int = 1) -> Iterator[list[Spot]]:
    """Every element of a shape, in vectors along its last axis."""
    for outer in indices(code, shape[:-1]):
        for group in strips(code, shape[-1], unroll):
            yield [Spot(code, (*outer, start), len(outer), count) for start, count in group]
