"""Strided windows onto buffers. Reshapes, transposes, slices and broadcasts are all just views."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from pengdnn.jit.code import Code, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, exact_quotient, minimum, product, total

CACHE_LINE = 64


def row_major(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class View:
    buffer: Hashable
    """Whatever names the memory. Inside a kernel, it is the number of a parameter."""
    dtype: DType
    shape: Shape
    strides: Shape
    """In elements, like the offset."""
    offset: Size = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    def pointer(self, code: Code, index: Sequence[Size] = ()) -> Pointer:
        """The element at `index`, whose missing trailing entries are 0."""
        steps = total(i * stride for i, stride in zip(index, self.strides, strict=False))
        return Pointer(code.function.args[self.buffer], self.dtype, self.offset + steps)

    def is_at(self, other: "View") -> bool:
        """Whether the two, of one shape, are the very same memory."""
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return (self.buffer, self.offset) == (other.buffer, other.offset) and all(
            size == 1 or ours == theirs for size, ours, theirs in axes
        )

    def at(self, index: Sequence[Size]) -> Self:
        """The part at `index` along the leading axes, which it then lacks."""
        steps = total(i * stride for i, stride in zip(index, self.strides, strict=False))
        shape, strides = self.shape[len(index) :], self.strides[len(index) :]
        return replace(self, shape=shape, strides=strides, offset=self.offset + steps)

    def slice(self, axis: int, start: Size, length: Size, step: int = 1) -> Self:
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis], strides[axis] = length, strides[axis] * step
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def transpose(self, order: Sequence[int]) -> Self:
        shape, strides = (tuple(sizes[a] for a in order) for sizes in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def move_last(self, axis: int) -> Self:
        return self.transpose([*(a for a in range(self.rank) if a != axis), axis])

    def expand(self, shape: Shape) -> Self:
        """Broadcast. A symbolic size that differs from the goal is either 1 or the goal."""
        added = len(shape) - self.rank
        strides = [
            stride if own == goal else stride * minimum(own - 1, 1)
            for own, goal, stride in zip(self.shape, shape[added:], self.strides, strict=True)
        ]
        return replace(self, shape=shape, strides=(0,) * added + tuple(strides))

    def reshape(self, shape: Shape) -> Self | None:
        """The same memory in another shape, or None if the elements would have to move."""
        if product(shape) == 0:
            return replace(self, shape=shape, strides=row_major(shape))
        (merged,) = collapse([self])
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides: list[Size] = []
        left: Size = 1
        stride: Size = 1
        for size in reversed(shape):
            if left == 1 and size != 1 and runs:
                left, stride = runs.pop()
            if (quotient := exact_quotient(left, size)) is None:
                return None
            strides.insert(0, stride)
            left, stride = quotient, stride * size
        return replace(self, shape=shape, strides=tuple(strides))


def collapse(views: Sequence[View], keep_last: int = 0) -> list[View]:
    """The same elements in as few axes as all views allow, for fewer and longer loops.

    The views share a shape, but for their last `keep_last` axes, which are left as they are.
    """
    loose = views[0].rank - keep_last
    axes: list[tuple[Size, list[Size]]] = []
    for axis, size in enumerate(views[0].shape[:loose]):
        strides = [view.strides[axis] for view in views]
        if size == 1:
            continue
        if axes and axes[-1][1] == [stride * size for stride in strides]:
            size = size * axes.pop()[0]
        axes.append((size, strides))
    return [
        replace(
            view,
            shape=(*(size for size, _ in axes), *view.shape[loose:]),
            strides=(*(strides[i] for _, strides in axes), *view.strides[loose:]),
        )
        for i, view in enumerate(views)
    ]
