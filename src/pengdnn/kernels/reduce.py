import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pengdnn.jit.code import Code, less
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, minimum, product
from pengdnn.jit.vector import Variable, Vec, constant, size_vector
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, lines
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target

_NUMBERS = (DType.F32, DType.I32, DType.I64)
# A longer line is summed in pieces, or its small terms would be lost in a large partial sum.
_PIECE = 2048


@dataclass(frozen=True)
class Reducer:
    combine: Callable[[Vec, Vec], Vec]
    neutral: float
    takes: tuple[DType, ...] = (DType.F32,)

    def start(self, code: Code, dtype: DType) -> Vec:
        if not dtype.is_integer:
            return constant(code, self.neutral, dtype)
        limits = np.iinfo(dtype.numpy.name)
        return constant(code, min(max(self.neutral, limits.min), limits.max), dtype)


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
        out, *operands = collapse([self.out, *self.operands], keep_last=1)
        reducer = REDUCERS[self.reducer]
        for line in lines(code, out.shape, operands):
            total = Variable(code, out.dtype)
            total.set(neutral := reducer.start(code, out.dtype))
            is_one_piece = less(line.length, _PIECE + 1) is True
            for first in code.loop(0, line.length, _PIECE):
                piece = replace(line, length=code.let(minimum(_PIECE, line.length - first)))
                parts = [view.slice(view.rank - 1, first, piece.length) for view in operands]
                result = piece.fold(reducer.combine, neutral, partial(self._term, parts))
                total.set(result if is_one_piece else reducer.combine(total.get(), result))
            result = total.get()
            if self.reducer == "mean":
                result = result / cast(size_vector(code, line.length), DType.F32)
            line.start.store(out, result)

    def _term(self, operands: Sequence[View], spot: Spot) -> Vec:
        return self.formula.evaluate_at([spot], operands)[0]

    def cycles(self, target: Target) -> Size:
        per_vector = 1 + len(self.operands) + self.formula.instructions // 2
        return product(self.out.shape) * per_vector // target.lanes
