import math
import operator
from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.size import Size, maximum, minimum, product
from pengdnn.jit.vector import Vec, constant
from pengdnn.kernels.elementwise import Elementwise
from pengdnn.kernels.formula import Apply, Formula, Input
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Line, indices, lines
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target

_EXP = Formula((Input(0), Apply("exp_of_negative", (0,))))


@dataclass(frozen=True)
class Softmax(Kernel):
    """Over the last axis.

    Each of its three passes covers a block of lines in L1. One short line alone would be a single
    chain of dependent steps, and would leave the exponentials in part-filled vectors.
    """

    out: View
    x: View

    def emit(self, code: Code) -> None:
        out, x = collapse([self.out, self.x], keep_last=1)
        if out.rank == 1:
            out, x = (view.expand((1, *view.shape)) for view in (out, x))
        *outer, count, length = out.shape
        side_by_side = out.strides[-1] != 1 and out.strides[-2] == 1
        floats = code.target.l1 // 4 // out.dtype.itemsize
        step = code.target.lanes * 4 if side_by_side else 1
        block = code.let(maximum(floats // maximum(length * step, 1), 1) * step)
        for index in indices(code, tuple(outer)):
            for first in code.loop(0, count, block):
                size = code.let(minimum(block, count - first))
                result, source = (view.at(index).slice(0, first, size) for view in (out, x))
                for line in lines(code, result.shape, [source]):
                    _subtract_peak(line, result, source)
                flat = result.transpose((1, 0)) if side_by_side else result
                Elementwise(flat, (flat,), _EXP).emit(code)
                for line in lines(code, result.shape, [result]):
                    _normalise(line, result)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape[:-1]) * (15 + self.out.shape[-1] * 10 // target.lanes)


def _subtract_peak(line: Line, out: View, x: View) -> None:
    def larger(a: Vec, b: Vec) -> Vec:
        if line.code.target.max_keeps_nan:
            return a.maximum(b)
        return (a < b).select(b, a)  # May drop a NaN, which still spoils the sum.

    peak = line.fold(larger, constant(line.code, -math.inf), lambda spot: spot.load(x))
    for spot in line.spots():
        spot.store(out, spot.load(x) - peak)


def _normalise(line: Line, out: View) -> None:
    scale = 1.0 / line.fold(operator.add, constant(line.code, 0), lambda spot: spot.load(out))
    for spot in line.spots():
        spot.store(out, spot.load(out) * scale)
