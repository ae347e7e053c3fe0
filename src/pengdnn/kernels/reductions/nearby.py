"""The sums of squares of local response normalization."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pengdnn.jit import memory
from pengdnn.jit.code import Code
from pengdnn.jit.size import Size, maximum, minimum, product
from pengdnn.jit.vector import Variable, constant
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.gemm.tile import Result
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, indices, strips
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target


@dataclass(frozen=True)
class NearbySquares(Kernel):
    """out = formula(the squares of x from `before` to `after` places off, summed, *rest)

    The places are along the last axis, and past its ends are zeros.
    """

    out: View
    x: View
    rest: tuple[View, ...]
    formula: Formula
    before: Size
    after: Size
    workspace: View | None = None
    """Room for a line and its padding, where vectors run along the lines."""

    @property
    def is_along(self) -> bool:
        return self.x.strides[-1] == 1 or self.x.rank == 1

    def workspace_floats(self, target: Target) -> Size:
        return self.before + self.x.shape[-1] + self.after + 2 * target.lanes

    def emit(self, code: Code) -> None:
        views = collapse([self.out, self.x, *self.rest], keep_last=1)
        views = [view if view.rank > 1 else view.expand((1, *view.shape)) for view in views]
        for index in indices(code, views[0].shape[:-2]):
            out, x, *rest = (view.at(index) for view in views)
            for spots, source, steps in (self._along if self.is_along else self._across)(code, x):
                totals = [Variable(code) for _ in spots]
                for total in totals:
                    total.set(constant(code, 0))
                for step in code.loop(*steps):
                    for spot, total in zip(spots, totals, strict=True):
                        row, place = spot.index
                        # The room is padded to whole vectors.
                        count = code.target.lanes if self.is_along else spot.count
                        value = replace(spot, index=(row, place + step), count=count).load(source)
                        total.set(value.fma(value, total.get()))
                sums = [(spot, total.get()) for spot, total in zip(spots, totals, strict=True)]
                Result(out, self.formula, tuple(rest)).finish(sums)

    def _along(self, code: Code, x: View) -> Iterator[tuple[list[Spot], View, tuple[Size, Size]]]:
        """Some spots, where to read their neighbours, and how far off those are."""
        assert self.workspace
        lanes, room = code.target.lanes, self.workspace
        for at in code.loop(0, room.shape[0] - lanes, lanes):
            memory.store(room.pointer(code, [at]), constant(code, 0))
        line = replace(room, shape=x.shape, strides=(0, 1), offset=room.offset + self.before)
        for row in code.loop(0, x.shape[0]):
            for ((at, count),) in strips(code, x.shape[1]):
                spot = Spot(code, (row, at), 1, count)
                spot.store(line, spot.load(x))
            for group in strips(code, x.shape[1], code.target.tuning.elementwise_vectors):
                spots = [Spot(code, (row, at), 1, count) for at, count in group]
                yield spots, line, (-self.before, self.after + 1)

    def _across(self, code: Code, x: View) -> Iterator[tuple[list[Spot], View, tuple[Size, Size]]]:
        for place in code.loop(0, x.shape[1]):
            steps = maximum(-self.before, -place), minimum(self.after + 1, x.shape[1] - place)
            for group in strips(code, x.shape[0], code.target.tuning.elementwise_vectors):
                yield [Spot(code, (at, place), 0, count) for at, count in group], x, steps

    def cycles(self, target: Target) -> Size:
        per_vector = self.before + self.after + 2 + self.formula.instructions // 2
        return product(self.out.shape) * per_vector // target.lanes
