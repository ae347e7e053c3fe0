from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from llvmlite import ir

from pengdnn.jit.code import Code
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.jit.vector import Vec, constant
from pengdnn.kernels.formula import FUNCTIONS
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, spots
from pengdnn.kernels.view import View, collapse
from pengdnn.targets import Target

_NEUTRAL = {"add": 0, "mul": 1}


@dataclass(frozen=True)
class Running(Kernel):
    """out[..., i] = function(out[..., i - 1], x[..., i]). Vectors run along the other axes."""

    out: View
    x: View
    function: str
    in_double: bool
    """Floats are combined in f64, and each result is rounded from that."""

    def emit(self, code: Code) -> None:
        views = collapse([self.out, self.x], keep_last=1)
        out, x = (view if view.rank > 1 else view.expand((1, *view.shape)) for view in views)
        is_contiguous = out.strides[-2] == x.strides[-2] == 1
        for heads in spots(
            code, out.shape[:-1], code.target.tuning.running_vectors if is_contiguous else 1
        ):
            self._lines(code, out, x, heads)

    def _lines(self, code: Code, out: View, x: View, heads: Sequence[Spot]) -> None:
        totals = [self._accumulator(code) for _ in heads]
        for i in code.loop(0, out.shape[-1]):
            for head, accumulate in zip(heads, totals, strict=True):
                spot = replace(head, index=(*head.index, i))
                spot.store(out, accumulate(spot.load(x)))

    def _accumulator(self, code: Code) -> Callable[[Vec], Vec]:
        """A function that takes the next term and returns the running total."""
        build, step = code.ir, FUNCTIONS[self.function].emit
        start = constant(code, _NEUTRAL[self.function], self.out.dtype).value
        held = start.type
        if self.in_double and self.out.dtype is DType.F32:
            held = ir.VectorType(ir.DoubleType(), code.target.lanes)
        slot = code.slot(held)
        build.store(build.fpext(start, held), slot)  # A cast to the same type emits nothing.

        def accumulate(term: Vec) -> Vec:
            operands = build.load(slot), build.fpext(term.value, held)
            total = step(*(replace(term, value=each) for each in operands)).value
            build.store(total, slot)
            return replace(term, value=build.fptrunc(total, start.type))

        return accumulate

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape)
