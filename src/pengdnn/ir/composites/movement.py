"""Ops that reshape or extend a value."""

from pengdnn.ir.builder import Builder
from pengdnn.ir.value import Value, with_size
from pengdnn.jit.size import Size


def without_axis(build: Builder, x: Value, axis: int) -> Value:
    """The axis must have size 1."""
    return build.reshape(x, x.shape[:axis] + x.shape[axis + 1 :])


def padded(build: Builder, x: Value, axis: int, before: Size, after: Size, fill: Value) -> Value:
    def border(width: Size) -> list[Value]:
        return [build.expand(fill, with_size(x.shape, axis, width))] if width != 0 else []

    return build.concat([*border(before), x, *border(after)], axis)


def shuffled(build: Builder, x: Value, axis: int, groups: Size) -> Value:
    """The first entry of each of so many equal runs along an axis, then the second, and so on."""
    build.require(x.shape[axis] % groups, 0, "the groups do not divide the axis, and leave")
    split = build.reshape(
        x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    )
    order = [*range(axis), axis + 1, axis, *range(axis + 2, split.rank)]
    return build.reshape(build.transpose(split, order), x.shape)
