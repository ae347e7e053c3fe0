"""What operators' graphs share. They take arrays at their own rank, so no call needs a reshape."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.ops.views import ToShape
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, product, symbol
from pengdnn.kernels.view import View
from pengdnn.ops.arrays import Array

Outline: TypeAlias = tuple[DType, tuple[int | None, ...]]
"""What a program is compiled for: an array's type, and those of its sizes that are not None."""

# Loops over shorter lines gain much from knowing the length. There are few such lengths, so new
# shapes cannot keep the compiler busy.
_SHORT_LINE = 16


def outline(array: Array, line_axis: int | None = None) -> Outline:
    """Leaves every size to run time, except the length of short lines along the last axis."""
    known: list[int | None] = [None] * array.ndim
    if line_axis == array.ndim - 1 and array.shape[-1] <= _SHORT_LINE:
        known[-1] = array.shape[-1]
    return DType.of(array.dtype), tuple(known)


def input_of(build: Builder, name: str, array: Outline) -> Value:
    dtype, known = array
    shape = tuple(symbol(f"{name}.{a}") if size is None else size for a, size in enumerate(known))
    return build.input(name, dtype, shape)


class _Merge(ToShape):
    """A reshape whose merged first axis is tiled afresh, so threads can share [1, 1000, 64] too."""

    def apply(self, view: View) -> View | None:
        return view.reshape(self.shape)


def merged(build: Builder, x: Value, cuts: Iterable[int] = ()) -> Value:
    """An input with one axis for each stretch of its axes between the cuts."""
    ends = pairwise([0, *cuts, x.rank])
    return build.view(_Merge(tuple(product(x.shape[start:stop]) for start, stop in ends)), x)


def finished(build: Builder, result: Value, dtype: DType, shape: Shape) -> Graph:
    return build.graph(build.reshape(build.cast(result, dtype), shape))
