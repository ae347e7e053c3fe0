"""How a kernel reports an index that is out of range, and carries on without it."""

from collections.abc import Iterator
from dataclasses import dataclass

from pengdnn.jit.code import Code, equal, less, within
from pengdnn.jit.size import Size
from pengdnn.kernels.kernel import Passed
from pengdnn.kernels.view import View


@dataclass(frozen=True)
class Guard:
    record: View
    """The runtime's `Fault`: site, position, value and limit."""
    site: Passed

    def checked(self, code: Code, index: Size, limit: Size, position: Size) -> Iterator[None]:
        """Yields to emit what may happen with a valid index."""
        for valid in code.branch(within(index, limit), likely=True):
            if valid:
                yield
            else:
                self._record(code, position, index, limit)

    def _record(self, code: Code, position: Size, index: Size, limit: Size) -> None:
        """Keeps the lowest site and position, so that the error does not depend on scheduling."""
        fault, site = self.record.pointer(code), self.site.size
        old_site, old_position = code.load_integer(fault), code.load_integer(fault + 1)

        def overwrite() -> None:
            for field, number in enumerate((site, position, index, limit)):
                code.store_integer(fault + field, number)

        for _ in code.when(less(site, old_site)):
            overwrite()
        for _ in code.when(equal(site, old_site)):
            for _ in code.when(less(position, old_position)):
                overwrite()
