"""Pools have no weights to share, and are fastest one pixel at a time, in memory's order."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from pengdnn.jit.code import STORED_AS, Code
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, product
from pengdnn.jit.vector import Vec, splat
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.windows.channelwise import Channelwise
from pengdnn.kernels.windows.geometry import Range


class MaxPool(Channelwise):
    NEUTRAL = -inf

    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        return total.maximum(value)


@dataclass(frozen=True)
class AveragePool(Channelwise):
    counts_padding: bool

    def step(self, total: Vec, value: Vec, tap: Spot) -> Vec:
        return total + value

    def completion(self, code: Code, pixel: Shape, taps: list[Range]) -> Callable[[Vec], Vec]:
        if self.counts_padding:
            taps = [
                slide.taps_within(output, -slide.before, length + slide.after)
                for slide, output, length in zip(self.window, pixel, self.x.shape[1:], strict=False)
            ]
        count = code.integer(product(code.let(last - first) for first, last in taps))
        divisor = Vec(code, splat(code, code.ir.sitofp(count, STORED_AS[DType.F32])))
        return lambda total: total / divisor
