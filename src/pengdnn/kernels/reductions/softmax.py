from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.math import exp_below_peak
from pengdnn.jit.size import Size, product
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.reductions.lines import PEAK, blocks_of_lines, terms_of
from pengdnn.kernels.reductions.sums import SUM
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Softmax(Kernel):
    """out = exp(x) / sum(exp(x)), over the last axis."""

    out: View
    x: View

    def emit(self, code: Code) -> None:
        for block, (out, x) in blocks_of_lines(code, self.out, [self.x]):
            peak = block.fold(PEAK, terms_of(x))
            exponentials = terms_of(x, lambda x, peak: exp_below_peak(x - peak))
            scale = block.fold(SUM, exponentials, [peak], lambda total, _: 1.0 / total, keep=out)
            block.write(out, terms_of(out, lambda e, scale: e * scale), [scale])

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape[:-1]) * (10 + self.out.shape[-1] * 8 // target.lanes)
