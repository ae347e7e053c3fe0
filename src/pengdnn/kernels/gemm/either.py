"""Picks one of two products by the rows that a tile turns out to have."""

from dataclasses import dataclass

from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Size, product
from pengdnn.kernels.kernel import Divisible, call_inner
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Either(Divisible):
    """Both kernels have the same units, and give the same bits."""

    out: View
    narrow: Divisible
    wide: Divisible

    def emit(self, code: Code) -> None:
        most = code.target.tuning.most_rows_on_narrow_weights
        for is_tall in code.branch(less(most, product(self.out.shape[:-1]))):
            call_inner(code, self.wide if is_tall else self.narrow, {})

    def units(self, target: Target) -> Size:
        return self.wide.units(target)

    def cycles(self, target: Target) -> Size:
        return self.wide.cycles(target)
