"""Resampling, with vectors along the channels. Each axis has a table of where its outputs lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import NamedTuple

from pengdnn.jit import memory
from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, maximum, minimum, product
from pengdnn.jit.vector import Vec
from pengdnn.kernels.gemm.tile import Result
from pengdnn.kernels.loops import Spot, strips
from pengdnn.kernels.view import View
from pengdnn.kernels.windows.geometry import Windowed, unravel
from pengdnn.targets import Target


class _Tap(NamedTuple):
    source: View
    """What is left of the input, once some axes have their index."""
    weight: Vec | None


@dataclass(frozen=True)
class Resample(Windowed):
    """It has no window. A position outside the input is moved to its edge."""

    positions: tuple[View, ...]
    is_linear: bool
    """Otherwise an output is the input at the floor of its position."""

    def units(self, target: Target) -> Size:
        return maximum(product(self.out.shape[1:-2]), 1)

    def cycles(self, target: Target) -> Size:
        taps = 2 ** len(self.positions) if self.is_linear else 1
        return product(self.out.shape[:-1]) * (4 + self.out.shape[-1] * taps // target.lanes)

    def emit(self, code: Code) -> None:
        lines = self.out.shape[:-2]
        for number in code.loop(*self.share(code, product(lines))):
            line = unravel(code, number, lines)
            taps = [_Tap(self.x.at(line[:1]), None)]
            for table, output in zip(self.positions, line[1:], strict=False):
                taps = self._along(code, taps, table, output)
            out, *operands = (view.at(line) for view in (self.out, *self.operands))
            result = Result(out, self.formula, tuple(operands))
            for pixel in code.loop(0, out.shape[0]):
                own = self._along(code, taps, self.positions[-1], pixel)
                for group in strips(code, out.shape[1], code.target.tuning.window_vectors):
                    totals = [_total(own, Spot(code, (at,), 0, count)) for at, count in group]
                    spots = (Spot(code, (pixel, at), 1, count) for at, count in group)
                    result.finish(list(zip(spots, totals, strict=True)))

    def _along(self, code: Code, taps: Sequence[_Tap], table: View, output: Size) -> list[_Tap]:
        """The taps, each with its first axis indexed for one output."""
        position = memory.load(code, table.pointer(code, [output]), stride=0).maximum(0.0)
        last = taps[0].source.shape[0] - 1
        low = code.let(minimum(maximum(cast(position, DType.I32).first_lane(), 0), last))
        if not self.is_linear:
            return [_Tap(tap.source.at([low]), None) for tap in taps]
        fraction = position - position.intrinsic("floor")
        high = code.let(minimum(low + (fraction > 0.0).any_lane(), last))
        sides = (low, 1.0 - fraction), (high, fraction)
        return [
            _Tap(tap.source.at([index]), reduce(mul, filter(None, (tap.weight, share))))
            for tap in taps
            for index, share in sides
        ]


def _total(taps: Sequence[_Tap], spot: Spot) -> Vec:
    first, *rest = ((cast(spot.load(tap.source), DType.F32), tap.weight) for tap in taps)
    total = first[0] * first[1] if first[1] else first[0]
    for value, weight in rest:
        assert weight
        total = value.fma(weight, total)
    return total
