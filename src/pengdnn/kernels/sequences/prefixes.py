"""Runs a kernel on each sequence of a tile in turn, and only as far as its length."""

from dataclasses import dataclass

from pengdnn.jit.code import Code, less
from pengdnn.jit.size import Size, maximum, minimum
from pengdnn.kernels.kernel import Divisible, Kernel, call_inner, inner_symbol, with_sizes
from pengdnn.kernels.view import View
from pengdnn.targets import Target

SEQUENCE, LENGTH = inner_symbol("sequence"), inner_symbol("length")


@dataclass(frozen=True)
class OverPrefixes(Kernel):
    out: View
    inner: Kernel
    """For the first `LENGTH` positions of the sequence number `SEQUENCE`."""
    lengths: View
    longest: Size

    def emit(self, code: Code) -> None:
        for number in code.loop(0, self.lengths.shape[0]):
            given = code.load_integer(self.lengths.pointer(code, [number]))
            length = code.let(minimum(given, self.longest))
            for _ in code.when(less(0, length)):
                call_inner(code, self.inner, {SEQUENCE: number, LENGTH: length})

    def cycles(self, target: Target) -> Size:
        usual = maximum(self.longest * 2 // 3, 1)
        return self.lengths.shape[0] * self._at(usual).cycles(target)

    def _at(self, length: Size) -> Kernel:
        return with_sizes(self.inner, {SEQUENCE: 0, LENGTH: length})


class DividedOverPrefixes(OverPrefixes, Divisible):
    def units(self, target: Target) -> Size:
        whole = self._at(self.longest)
        assert isinstance(whole, Divisible)
        return whole.units(target)
