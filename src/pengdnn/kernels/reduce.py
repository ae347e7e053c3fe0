import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.jit.vector import Vec, constant, size_vector
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import lines
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target


@dataclass(frozen=True)
class Reducer:
    combine: Callable[[Vec, Vec], Vec]
    neutral: float
    takes: tuple[DType, ...] = (DType.F32,)


REDUCERS = {
    "sum": Reducer(operator.add, 0, (DType.F32, DType.I32, DType.I64)),
    "mean": Reducer(operator.add, 0),
    "product": Reducer(operator.mul, 1),
    "max": Reducer(Vec.maximum, -math.inf),
    "min": Reducer(Vec.minimum, math.inf),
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
        neutral = constant(code, reducer.neutral, out.dtype)
        for line in lines(code, out.shape, operands):
            result = line.fold(
                reducer.combine, neutral, lambda at: self.formula.evaluate_at([at], operands)[0]
            )
            if self.reducer == "mean":
                result = result / cast(size_vector(code, line.length), DType.F32)
            line.start.store(out, result)

    def cycles(self, target: Target) -> Size:
        per_vector = 1 + len(self.operands) + self.formula.instructions // 2
        return product(self.out.shape) * per_vector // target.lanes
