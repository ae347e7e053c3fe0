from dataclasses import dataclass, replace

from pengdnn.jit.code import Code
from pengdnn.jit.size import Size, product
from pengdnn.kernels.elementwise.transposing import emit_turned, turning_axis
from pengdnn.kernels.formula import IDENTITY, Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import spots
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target


@dataclass(frozen=True)
class Elementwise(Kernel):
    """out = formula(operands), all of one shape. With the identity it is concat's copy."""

    out: View
    operands: tuple[View, ...]
    formula: Formula = IDENTITY

    def emit(self, code: Code) -> None:
        views = collapse([self.out, *self.operands])
        out, *operands = (v if v.rank else replace(v, shape=(1,), strides=(1,)) for v in views)
        if (axis := turning_axis(out, operands, self.formula, code.target)) is not None:
            emit_turned(code, out, operands, self.formula, axis)
            return
        tuning = code.target.tuning
        is_unrolled = self.formula.instructions <= tuning.longest_unrolled_formula
        unroll = tuning.elementwise_vectors if is_unrolled else 1
        for group in spots(code, out.shape, unroll):
            results = self.formula.evaluate_at(group, operands)
            for spot, result in zip(group, results, strict=True):
                spot.store(out, result)

    def cycles(self, target: Target) -> Size:
        per_vector = 1 + len(self.operands) + self.formula.instructions // 2
        return product(self.out.shape) * per_vector // target.lanes
