"""StridedSlice's masks, as the Python index that they encode."""

from types import EllipsisType
from typing import TypeAlias

from pengdnn.bridges.tensorflow.translate.call import Call
from pengdnn.graph import Builder, Unsupported, Value

Index: TypeAlias = tuple[int | slice | EllipsisType | None, ...]


def strided_index(call: Call) -> Index:
    names = "begin", "end", "ellipsis", "new_axis", "shrink_axis"
    masks = [call.attr(f"{name}_mask").i for name in names]
    index: list[int | slice | EllipsisType | None] = []
    bounds = zip(call.integers(1), call.integers(2), call.integers(3), strict=True)
    for bit, (start, stop, step) in enumerate(bounds):
        from_start, to_end, ellipsis, new_axis, shrink = (mask >> bit & 1 for mask in masks)
        if step == 0 or (shrink and (step < 0 or from_start)):
            raise Unsupported("its strides or masks are unusual")
        if ellipsis or new_axis:
            index.append(... if ellipsis else None)
        else:
            span = slice(None if from_start else start, None if to_end else stop, step)
            index.append(start if shrink else span)
    return tuple(index)


def apply_index(build: Builder, x: Value, index: Index) -> Value:
    named = sum(entry is not None and entry is not ... for entry in index)
    if named > x.rank or index.count(...) > 1:
        raise Unsupported("the index does not fit its operand")
    axis = 0
    for entry in index:
        if entry is ...:
            axis += _rank_left(x, axis, index)
        elif entry is None:
            x, axis = build.insert_axis(x, axis), axis + 1
        elif entry == slice(None, None, 1) or entry == slice(0, None, 1):
            axis += 1
        elif not isinstance(size := x.shape[axis], int):
            raise Unsupported("it cuts an axis whose size depends on the request")
        elif isinstance(entry, slice):
            picked = range(size)[entry]
            x, axis = build.slice(x, axis, max(picked.start, 0), len(picked), picked.step), axis + 1
        elif -size <= entry < size:
            x = build.slice(x, axis, entry % size, 1)
            x = build.reshape(x, x.shape[:axis] + x.shape[axis + 1 :])
        else:
            raise Unsupported("an index is out of bounds")
    return x


def _rank_left(x: Value, axis: int, index: Index) -> int:
    """How many axes the ellipsis stands for."""
    return x.rank - axis - sum(entry is not None for entry in index[index.index(...) + 1 :])
