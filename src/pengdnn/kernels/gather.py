from dataclasses import dataclass

from pengdnn.jit.code import Code, equal, less, within
from pengdnn.jit.size import Shape, Size, product, total
from pengdnn.kernels.elementwise import Elementwise
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.loops import indices
from pengdnn.kernels.view import View
from pengdnn.targets import Target

_CYCLES_PER_MISS = 30  # With several misses in flight.


@dataclass(frozen=True)
class Gather(Kernel):
    """out[h..., i..., j...] = table[h..., ids[i...], j...]. A bad id is recorded and skipped."""

    out: View
    table: View
    ids: View
    axis: int
    fault: View
    """The runtime's `Fault`: site, position, value and limit."""
    site: Passed
    first_position: Passed
    position_strides: Shape
    """With `first_position`, where each of `ids` stands among all the ids of the request."""

    def emit(self, code: Code) -> None:
        limit = self.table.shape[self.axis]
        for place in indices(code, self.table.shape[: self.axis] + self.ids.shape):
            outer, index = place[: self.axis], place[self.axis :]
            row = code.load_integer(self.ids.pointer(code, index))
            for valid in code.branch(within(row, limit), likely=True):
                if valid:
                    Elementwise(self.out.at(place), (self.table.at([*outer, row]),)).emit(code)
                else:
                    steps = total(i * s for i, s in zip(index, self.position_strides, strict=True))
                    self._record(code, self.first_position.size + steps, row, limit)

    def _record(self, code: Code, position: Size, value: Size, limit: Size) -> None:
        """Keeps the lowest site and position, so that the error does not depend on scheduling."""
        fault, site = self.fault.pointer(code), self.site.size
        old_site, old_position = code.load_integer(fault), code.load_integer(fault + 1)

        def overwrite() -> None:
            for field, number in enumerate((site, position, value, limit)):
                code.store_integer(fault + field, number)

        for _ in code.when(less(site, old_site)):
            overwrite()
        for _ in code.when(equal(site, old_site)):
            for _ in code.when(less(position, old_position)):
                overwrite()

    def cycles(self, target: Target) -> Size:
        return product(self.ids.shape) * _CYCLES_PER_MISS + product(self.out.shape) // target.lanes
