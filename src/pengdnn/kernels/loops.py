"""Loop skeletons over views, so that kernels say what to compute and not how to get there."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from pengdnn.jit import memory
from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Shape, Size
from pengdnn.jit.vector import Variable, Vec
from pengdnn.kernels.view import View

# Enough independent chains to cover an addition's latency on two pipes, without bloating the code.
_CHAINS = 4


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


@dataclass(frozen=True)
class Line:
    """The elements along the last axis, for a kernel that reduces it.

    Either vectors run along that axis, or each lane follows a line of its own beside its
    neighbours. Kernels are written once for both.
    """

    code: Code
    outer: Shape
    length: Size
    neighbours: Size | None
    """How many lines run side by side in the lanes, or None for vectors along one line."""

    def _groups(self, unroll: int) -> Iterator[list[Spot]]:
        code, axis = self.code, len(self.outer)
        if self.neighbours is None:
            for group in strips(code, self.length, unroll):
                yield [Spot(code, (*self.outer, start), axis, count) for start, count in group]
            return
        unrolled = code.let(self.length // unroll * unroll)
        for start, stop, step in (0, unrolled, unroll), (unrolled, self.length, 1):
            for first in code.loop(start, stop, step):
                places = [(*self.outer, first + i) for i in range(step)]
                yield [Spot(code, place, axis - 1, self.neighbours) for place in places]

    def spots(self) -> Iterator[Spot]:
        for group in self._groups(2):
            yield from group

    def fold(
        self, combine: Callable[[Vec, Vec], Vec], neutral: Vec, term: Callable[[Spot], Vec]
    ) -> Vec:
        """Combines all terms of the line. Each lane of the result belongs to its line."""
        along = self.neighbours is None
        width = self.code.target.lanes if along else 1
        chains = _CHAINS if less(self.length, 2 * _CHAINS * width) is not True else 1
        partials = [Variable(self.code, neutral.dtype) for _ in range(chains)]
        for partial in partials:
            partial.set(neutral)
        for group in self._groups(chains):
            for partial, spot in zip(partials, group, strict=False):
                value = term(spot)
                if along and spot.count != width:
                    value = memory.first_lanes(self.code, spot.count).select(value, neutral)
                partial.set(combine(partial.get(), value))
        result = reduce(combine, (partial.get() for partial in partials))
        return result.across_lanes(combine) if along else result

    @property
    def start(self) -> Spot:
        """Where a result with one element for each line goes."""
        if self.neighbours is None:
            return Spot(self.code, (*self.outer, 0), len(self.outer), 1)
        return Spot(self.code, (*self.outer, 0), len(self.outer) - 1, self.neighbours)


def lines(code: Code, shape: Shape, inputs: Sequence[View]) -> Iterator[Line]:
    """Every line of a shape, vectorised in the direction in which the inputs are contiguous."""

    def strided(axis: int) -> int:
        return sum(view.strides[axis] not in (0, 1) for view in inputs)

    if len(shape) > 1 and strided(-2) < strided(-1):
        for (spot,) in spots(code, shape[:-1]):
            yield Line(code, spot.index, shape[-1], spot.count)
    else:
        for outer in indices(code, shape[:-1]):
            yield Line(code, outer, shape[-1], None)
