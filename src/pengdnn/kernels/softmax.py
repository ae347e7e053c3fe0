import math
import operator
from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.math import exp_of_negative
from pengdnn.jit.size import Size, product
from pengdnn.jit.vector import Vec, constant
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Line, Spot, lines
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target


@dataclass(frozen=True)
class Softmax(Kernel):
    """Over the last axis."""

    out: View
    x: View

    def emit(self, code: Code) -> None:
        out, x = collapse([self.out, self.x], keep_last=1)
        for line in lines(code, out.shape, [x]):
            _normalise(line, out, x)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape[:-1]) * (40 + self.out.shape[-1] * 12 // target.lanes)


def _normalise(line: Line, out: View, x: View) -> None:
    def larger(a: Vec, b: Vec) -> Vec:
        if line.code.target.max_keeps_nan:
            return a.maximum(b)
        return (a < b).select(b, a)  # May drop a NaN, which still spoils the sum below.

    peak = line.fold(larger, constant(line.code, -math.inf), lambda spot: spot.load(x))

    def exponential(spot: Spot) -> Vec:
        value = exp_of_negative(spot.load(x) - peak)
        spot.store(out, value)
        return value

    scale = 1.0 / line.fold(operator.add, constant(line.code, 0), exponential)
    for spot in line.spots():
        spot.store(out, spot.load(out) * scale)
