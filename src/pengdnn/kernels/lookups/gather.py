from dataclasses import dataclass

from pengdnn.jit.code import Code
from pengdnn.jit.size import Shape, Size, product, total, typical
from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.loops import indices
from pengdnn.kernels.view import CACHE_LINE, View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Gather(Kernel):
    """out[h..., i..., j...] = table[h..., ids[i...], j...]"""

    out: View
    table: View
    """It has one entry along the axis, so that tables of any `length` share a kernel."""
    length: Passed
    outgrows_cache: bool
    ids: View
    axis: int
    guard: Guard
    first_position: Passed
    position_strides: Shape
    """With `first_position`, where each of `ids` stands among all the ids of the request."""

    def emit(self, code: Code) -> None:
        if self.axis == 0 and self.outgrows_cache:
            self._prefetch(code)
        for place in indices(code, self.table.shape[: self.axis] + self.ids.shape):
            outer, index = place[: self.axis], place[self.axis :]
            row = code.load_integer(self.ids.pointer(code, index))
            steps = total(i * s for i, s in zip(index, self.position_strides, strict=True))
            position = self.first_position.size + steps
            for _ in self.guard.checked(code, row, self.length.size, position):
                Elementwise(self.out.at(place), (self.table.at([*outer, row]),)).emit(code)

    def _prefetch(self, code: Code) -> None:
        """Prefetches the rows first, which keeps many more cache misses in flight than copying.

        Fetching or copying the next tile's rows inside a product's loop gains nothing on Zen 2,
        even for fresh ids: the product stalls on each TLB miss. Fetching alone was 12% slower.
        """
        per_line = CACHE_LINE // self.table.dtype.itemsize
        reach = min(
            typical(product(self.table.shape[1:])),
            code.target.tuning.gather_prefetched_lines * per_line,
        )
        for index in indices(code, self.ids.shape):
            row = self.table.pointer(code, [code.load_integer(self.ids.pointer(code, index))])
            for offset in range(0, reach, per_line):
                code.prefetch(row + offset)

    def cycles(self, target: Target) -> Size:
        misses = product(self.ids.shape) * target.tuning.gather_cycles_per_id
        return misses + product(self.out.shape) // target.lanes
