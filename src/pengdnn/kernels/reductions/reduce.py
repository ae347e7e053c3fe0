import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pengdnn.jit.code import Code, equal
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.jit.vector import Vec, constant, size_vector
from pengdnn.kernels.formula import Apply, Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, spots
from pengdnn.kernels.reductions.lines import blocks_of_lines
from pengdnn.kernels.reductions.sums import SUM_OF_SQUARES, Fold
from pengdnn.kernels.view import View
from pengdnn.targets import Target

_NUMBERS = (DType.F32, DType.I32, DType.I64)


@dataclass(frozen=True)
class Reducer:
    combine: Callable[[Vec, Vec], Vec]
    neutral: float
    takes: tuple[DType, ...] = (DType.F32,)

    def fold(self, dtype: DType) -> Fold:
        neutral = self.neutral
        if dtype.is_integer:
            limits = np.iinfo(dtype.numpy.name)
            neutral = min(max(neutral, limits.min), limits.max)
        return Fold(neutral, self.combine, self.combine, dtype)


REDUCERS = {
    "sum": Reducer(operator.add, 0, _NUMBERS),
    "mean": Reducer(operator.add, 0),
    "product": Reducer(operator.mul, 1, _NUMBERS),
    "max": Reducer(Vec.maximum, -math.inf, _NUMBERS),
    "min": Reducer(Vec.minimum, math.inf, _NUMBERS),
    "all": Reducer(operator.and_, True, (DType.BOOL,)),
    "any": Reducer(operator.or_, False, (DType.BOOL,)),
}


@dataclass(frozen=True)
class Reduce(Kernel):
    """out = reducer(formula(operands)) over the last axis, along which `out` is broadcast."""

    out: View
    operands: tuple[View, ...]
    formula: Formula
    reducer: str

    def emit(self, code: Code) -> None:
        fold, length = REDUCERS[self.reducer].fold(self.out.dtype), self.out.shape[-1]

        def finish(total: Vec) -> Vec:
            is_mean = self.reducer == "mean"
            return total / cast(size_vector(code, length), DType.F32) if is_mean else total

        for _ in code.when(equal(length, 0)):
            for (spot,) in spots(code, self.out.shape[:-1] or (1,)):
                spot.store(self.out, finish(constant(code, fold.neutral, fold.dtype)))
        formula = self.formula
        match formula.terms:
            case (*earlier, Apply("square", (root,))) if fold.drifts and root == len(earlier) - 1:
                # Squares do not cancel, so one FMA can take the place of two instructions.
                fold, formula = SUM_OF_SQUARES, Formula(tuple(earlier))
        for block, (out, *operands) in blocks_of_lines(code, self.out, self.operands):
            block.store(out, block.fold(fold, partial(_terms, formula, operands), finish=finish))

    def cycles(self, target: Target) -> Size:
        per_vector = 1 + len(self.operands) + self.formula.instructions // 2
        return product(self.out.shape) * per_vector // target.lanes


def _terms(formula: Formula, operands: Sequence[View], at: Sequence[Spot], _: object) -> list[Vec]:
    return formula.evaluate_at(at, operands)
