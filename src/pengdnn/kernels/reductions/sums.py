"""Folds, and how a long sum keeps its accuracy.

In one chain of additions the error grows with the length, until small terms are lost altogether.
So a sum goes in pieces, and each is set aside into a second total. In a long sum, what that
addition rounds away starts the next piece, and the error is that of one piece at any length.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, minimum
from pengdnn.jit.vector import Variable, Vec, constant


@dataclass(frozen=True)
class Fold:
    neutral: float
    step: Callable[[Vec, Vec], Vec]
    """Takes a partial result and a term."""
    merge: Callable[[Vec, Vec], Vec]
    dtype: DType = DType.F32

    @property
    def drifts(self) -> bool:
        """Whether it is a float sum, the only fold whose error summing in pieces reduces."""
        return self.merge is operator.add and self.dtype is DType.F32


SUM = Fold(0, operator.add, operator.add)
SUM_OF_SQUARES = Fold(0, lambda total, x: x.fma(x, total), operator.add)


def in_pieces(
    code: Code, stop: Size, step: int, sums: Sequence[Variable], steps: int, keeps_error: bool
) -> Iterator[Size]:
    """Loops from 0 while the body adds to `sums`, and sets those aside every so many `steps`."""
    zero, earlier = constant(code, 0), {each: Variable(code) for each in sums}
    for total in earlier.values():
        total.set(zero)
    for first in code.loop(0, stop, steps * step):
        yield from code.loop(first, code.let(minimum(first + steps * step, stop)), step)
        for each, total in earlier.items():
            before, piece = total.get(), each.get()
            total.set(after := before + piece)
            each.set(_if_finite(piece - (after - before)) if keeps_error else zero)
    for each, total in earlier.items():
        each.set(total.get() + each.get() if keeps_error else total.get())


def _if_finite(error: Vec) -> Vec:
    """The error, or 0 where it is not finite, which would turn an infinite sum into NaN."""
    return (abs(error) < math.inf).select(error, 0.0)
