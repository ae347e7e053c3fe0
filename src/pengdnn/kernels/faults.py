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
    """The runtime's `Fault`: guard, position, value and limit."""
    number: Passed
    """Its position among the program's guards."""

    def checked(self, code: Code, index: Size, limit: Size, position: Size) -> Iterator[None]:
        """Yields for code that runs only if the index is valid. Otherwise it records a fault."""
        for valid in code.branch(within(index, limit), likely=True):
            if valid:
                yield
            else:
                self._record(code, position, index, limit)

    def _record(self, code: Code, position: Size, index: Size, limit: Size) -> None:
        """Keeps the lowest guard and position, so that the error does not depend on scheduling."""
        fault, guard = self.record.pointer(code), self.number.size
        old_guard, old_position = code.load_integer(fault), code.load_integer(fault + 1)

        def overwrite() -> None:
            for field, number in enumerate((guard, position, index, limit)):
                code.store_integer(fault + field, number)

        for _ in code.when(less(guard, old_guard)):
            overwrite()
        for _ in code.when(equal(guard, old_guard)):
            for _ in code.when(less(position, old_position)):
                overwrite()
