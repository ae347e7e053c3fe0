import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pengdnn.jit import memory
from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.math import exp_below_peak, log
from pengdnn.jit.size import Size, if_less, product
from pengdnn.jit.vector import Vec, size_vector
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.reductions.lines import (
    PEAK,
    Lines,
    Statistic,
    Terms,
    blocks_of_lines,
    terms_of,
)
from pengdnn.kernels.reductions.sums import SUM, SUM_OF_SQUARES
from pengdnn.kernels.view import View
from pengdnn.targets import Target

Kind = Literal["layer", "rms", "log_softmax"]

# The mean is measured from the first element, which can be sqrt(length) deviations away, and is
# rounded on that scale. So a line longer than this measures again, from the first estimate.
_LONG_LINE = 2048


@dataclass(frozen=True)
class Norm(Kernel):
    """out = formula(x normalised along the last axis, *rest). x may have any float type."""

    out: View
    x: View
    rest: tuple[View, ...]
    formula: Formula
    kind: Kind
    epsilon: float | View

    def emit(self, code: Code) -> None:
        for block, (out, x, *rest) in blocks_of_lines(code, self.out, [self.x, *self.rest]):
            normalise, statistics = self._measure(block, x)
            block.write(out, partial(self._post_ops, terms_of(x, normalise), rest), statistics)

    def _measure(self, block: Lines, x: View) -> tuple[Callable[..., Vec], list[Statistic]]:
        """How to normalise an element, and the statistics that this takes."""
        if self.kind == "log_softmax":
            peak = block.fold(PEAK, terms_of(x))
            exponentials = terms_of(x, lambda x, peak: exp_below_peak(x - peak))
            logarithm = block.fold(SUM, exponentials, [peak], lambda total, _: log(total))
            return lambda x, peak, logarithm: x - peak - logarithm, [peak, logarithm]

        code, epsilon = block.code, self.epsilon
        length = cast(size_vector(code, block.length), DType.F32)
        floor = (
            memory.load(code, epsilon.pointer(code), 1) if isinstance(epsilon, View) else epsilon
        )

        def inverse_root(squares: Vec, *_: Vec) -> Vec:
            return 1.0 / (squares / length + floor).intrinsic("sqrt")

        if self.kind == "rms":
            scale = block.fold(SUM_OF_SQUARES, terms_of(x), [], inverse_root)
            return lambda x, scale: x * scale, [scale]
        # Sums are of distances, from the first element and then from the mean, so that an offset
        # costs no accuracy and a constant line gives exact zeros.
        deviations = terms_of(x, operator.sub)
        mean = block.firsts(x)
        for _ in code.loop(0, if_less(_LONG_LINE, block.length, 2, 1)):
            block.fold(SUM, deviations, [mean], lambda total, at: at + total / length, into=mean)
        scale = block.fold(SUM_OF_SQUARES, deviations, [mean], inverse_root)
        return lambda x, mean, scale: (x - mean) * scale, [mean, scale]

    def _post_ops(
        self,
        normalised: Terms,
        rest: Sequence[View],
        spots: Sequence[Spot],
        statistics: Sequence[Sequence[Vec]],
    ) -> list[Vec]:
        def load(spot: Spot, first: Vec, index: int) -> Vec:
            return spot.load(rest[index - 1]) if index else first

        each = zip(spots, normalised(spots, statistics), strict=True)
        return self.formula.evaluate(spots[0].code, [partial(load, *pair) for pair in each])

    def cycles(self, target: Target) -> Size:
        per_vector = (8 if self.kind == "log_softmax" else 3) + self.formula.instructions // 2
        return product(self.out.shape[:-1]) * (8 + self.out.shape[-1] * per_vector // target.lanes)
