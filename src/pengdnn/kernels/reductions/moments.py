"""Means and variances that hold up on lines with a large offset and little or no spread."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.jit.code import Code, equal
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.jit.vector import Vec, constant, size_vector
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import spots
from pengdnn.kernels.reductions.lines import Lines, Statistic, blocks_of_lines, terms_of
from pengdnn.kernels.reductions.sums import SUM, SUM_OF_SQUARES
from pengdnn.kernels.view import View
from pengdnn.targets import Target

# A sum of squares outside these has overflowed, or may have lost terms that underflowed.
_LEAST_SQUARES, _MOST_SQUARES = 2.0**-64, 2.0**127
# This factor, or its reciprocal, brings any such line back into range, and rounds nothing.
_RESCALE = 2.0**84
# Floats of this size are so far apart that a sum of squares below _LEAST_SQUARES is exactly 0.
_COARSE = 2.0**-7
# A first element within this share of the mean may be the line's only value. The share is larger
# than the rounding error of any sum.
_NEAR = 2.0**-16
# At these lengths a lane holds 1, 2 or 4 terms on every target, so equal terms add up exactly.
_EXACT_LENGTHS = (2, 4, 8, 16)
# With a variance above this share of the mean's square, the mean's rounding does not show in it.
_WIDE = 2.0**-14


@dataclass(frozen=True)
class Centre(Kernel):
    """The mean over the last axis, along which `out` is broadcast. A constant line's is exact.

    A line whose first element is near its mean may be constant, and is measured again from there.
    """

    out: View
    x: View

    def emit(self, code: Code) -> None:
        def is_in_doubt(mean: Vec, first: Vec) -> Vec:
            return mean.compare("!=", first) & (abs(mean - first) < abs(mean) * _NEAR)

        def corrected(total: Vec, mean: Vec, first: Vec) -> Vec:
            return is_in_doubt(mean, first).select(mean + total / length, mean)

        length = _length(code, self.x)
        for block, (out, x) in _blocks(code, self.out, self.x):
            mean = block.fold(SUM, terms_of(x), [], lambda total: total / length)
            if block.form == "across" or block.length not in _EXACT_LENGTHS:
                first = block.firsts(x)
                for _ in code.when(block.any(is_in_doubt, mean, first), likely=False):
                    deviations = terms_of(x, lambda x, mean, _: x - mean)
                    block.fold(SUM, deviations, [mean, first], corrected, into=mean)
            block.store(out, mean)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape) * 2 // target.lanes


@dataclass(frozen=True)
class Spread(Kernel):
    """The variance or its root over the last axis, along which `out` is broadcast.

    Two plain passes do for most lines. A nearly constant, huge or tiny one is measured again.
    """

    out: View
    x: View
    correction: float
    """The divisor is the length less this: 1 for a sample's variance."""
    is_root: bool

    def emit(self, code: Code) -> None:
        length = _length(code, self.x)

        def is_sound(squares: Vec, mean: Vec) -> Vec:
            least = (mean * mean).fma(length * _WIDE, _LEAST_SQUARES)
            return (squares > least) & (squares < _MOST_SQUARES)

        def finish(squares: Vec) -> Vec:
            variance = squares / (length - self.correction).maximum(0.0)
            return variance.intrinsic("sqrt") if self.is_root else variance

        def better(squares: Vec, mean: Vec, careful: Vec, scale: Vec) -> Vec:
            result = finish(careful) / scale if self.is_root else finish(careful) / scale / scale
            return is_sound(squares, mean).select(finish(squares), result)

        for block, (out, x) in _blocks(code, self.out, self.x):
            mean = block.fold(SUM, terms_of(x), [], lambda total: total / length)
            squares = block.fold(SUM_OF_SQUARES, terms_of(x, operator.sub), [mean])
            block.store(out, block.each(finish, squares))
            is_needed = block.any(lambda *each: ~is_sound(*each), squares, mean)
            for _ in code.when(is_needed, likely=False):
                careful, scale = _careful_squares(block, x, squares)
                block.store(out, block.each(better, squares, mean, careful, scale))

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape[:-1]) * (8 + self.out.shape[-1] * 3 // target.lanes)


def _blocks(code: Code, out: View, x: View) -> Iterator[tuple[Lines, list[View]]]:
    """As `blocks_of_lines`, but it also stores NaN for empty lines, which that skips."""
    for _ in code.when(equal(x.shape[-1], 0)):
        for (spot,) in spots(code, out.shape[:-1] or (1,)):
            spot.store(out, constant(code, math.nan))
    yield from blocks_of_lines(code, out, [x])


def _length(code: Code, x: View) -> Vec:
    return cast(size_vector(code, x.shape[-1]), DType.F32)


def _careful_squares(block: Lines, x: View, rough: Statistic) -> tuple[Statistic, Statistic]:
    """The sum of the squared deviations of x times a scale, and that scale.

    The mean is never formed, since in f32 it could be off by the whole spread. Its two parts, a
    line's first element and the mean distance from that, are subtracted in turn.
    """

    def distance(x: Vec, origin: Vec, scale: Vec) -> Vec:
        return x * scale - origin * scale

    origin, length = block.firsts(x), _length(block.code, x)
    scale = block.each(_scale, rough, origin)
    offset = block.fold(SUM, terms_of(x, distance), [origin, scale], lambda t, *_: t / length)
    deviations = terms_of(x, lambda x, offset, *given: distance(x, *given) - offset)
    return block.fold(SUM_OF_SQUARES, deviations, [offset, origin, scale]), scale


def _scale(squares: Vec, origin: Vec) -> Vec:
    is_tiny = (squares < _LEAST_SQUARES) & (abs(origin) < _COARSE)
    return (squares < _MOST_SQUARES).select(is_tiny.select(_RESCALE, 1.0), 1 / _RESCALE)
