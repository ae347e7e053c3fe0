"""Finds a row in a table that may be stored in several parts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate

from pengdnn.jit.code import POINTER, Code, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, if_less, product, total, typical
from pengdnn.jit.stack import local_array
from pengdnn.kernels.kernel import Passed
from pengdnn.kernels.view import View
from pengdnn.targets import Target


@dataclass(frozen=True)
class Table:
    """Its lengths are passed at run time, so that tables of any length share a kernel."""

    first_rows: tuple[View, ...]
    lengths: tuple[Passed, ...]
    is_interleaved: bool
    """Row i is in part i % parts. Otherwise the parts follow one another."""
    outgrows_cache: bool

    @staticmethod
    def of(parts: tuple[View, ...], is_interleaved: bool, target: Target) -> "Table":
        assert len({part.strides for part in parts}) == 1
        size = typical(total(product(part.shape) for part in parts), 1 << 20)
        return Table(
            tuple(replace(part, shape=(1, part.shape[1])) for part in parts),
            tuple(Passed(part.shape[0]) for part in parts),
            is_interleaved,
            size * parts[0].dtype.itemsize > target.l1,
        )

    @property
    def length(self) -> Size:
        return total(length.size for length in self.lengths)

    def finder(self, code: Code) -> Callable[[Size], Pointer]:
        """What it returns gives the row of an id. For a bad id, that is good for a prefetch."""
        first, count = self.first_rows[0], len(self.first_rows)
        if count == 1:
            return lambda number: first.pointer(code, [number])
        steps = [1 << bit for bit in reversed(range((count - 1).bit_length()))]
        bases, starts = (local_array(code, DType.I64, 2 * steps[0]) for _ in range(2))
        ends = accumulate((length.size for length in self.lengths), initial=0)
        for part, (view, start) in enumerate(zip(self.first_rows, ends, strict=False)):
            origin = view.pointer(code, [0 if self.is_interleaved else -start])
            code.ir.store(code.address(origin), code.address(bases + part))
            code.store_integer(starts + part, start)
        for part in range(count, 2 * steps[0]):
            code.ir.store(code.address(first.pointer(code)), code.address(bases + part))
            code.store_integer(starts + part, 2**62)

        def find(number: Size) -> Pointer:
            part: Size = 0
            if self.is_interleaved:
                part, number = number % count, number // count
            for step in () if self.is_interleaved else steps:
                start = code.load_integer(starts + part + step)
                part = code.let(if_less(number, start, part, part + step))
            base = code.ir.load(code.address(bases + part), typ=POINTER)
            return Pointer(base, first.dtype, number * first.strides[0])

        return find
