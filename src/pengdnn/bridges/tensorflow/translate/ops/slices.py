"""Ops that cut, reverse or pad an axis, whose size and bounds may depend on the request."""

from itertools import accumulate
from types import EllipsisType
from typing import TypeAlias

from pengdnn.bridges.tensorflow.translate.ops.call import (
    Call,
    Translator,
    axes_in,
    even_share,
    is_never_negative,
    valid,
)
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.movement import padded, without_axis
from pengdnn.ir.value import with_size
from pengdnn.jit.size import Size, ceil_div, maximum, minimum, total

Index: TypeAlias = tuple[Size | slice | EllipsisType | None, ...]

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("Unpack")
def _unpack(call: Call) -> list[Value]:
    x, count = call[0], len(call.node.ports)
    axis = axis_in(call.attr("axis").i, x.rank)
    return [without_axis(call.build, part, axis) for part in _parts(call, x, axis, [1] * count)]


@translates("Split")
def _split(call: Call) -> list[Value]:
    x, count = call[1], len(call.node.ports)
    axis = axis_in(call.number(0), x.rank)
    return _parts(call, x, axis, [even_share(x.shape[axis], count)] * count)


@translates("SplitV")
def _split_unevenly(call: Call) -> list[Value]:
    x, lengths = call[0], call.sizes(1)
    axis = axis_in(call.number(2), x.rank)
    if -1 in lengths:
        lengths[lengths.index(-1)] = _excess(x.shape[axis], total(lengths) + 1)
    return _parts(call, x, axis, list(valid(lengths)))


@translates("Slice")
def _slice(call: Call) -> Value:
    x, starts, lengths = call[0], valid(call.sizes(1)), call.sizes(2)
    if not len(starts) == len(lengths) == x.rank:
        raise Unsupported("it needs a start and a length for each axis")
    for axis, (start, length, size) in enumerate(zip(starts, lengths, x.shape, strict=True)):
        (length,) = valid([_excess(size, start) if length == -1 else length])
        require_room(call.build, start + length, size)
        x = _cut(call.build, x, axis, start, length)
    return x


@translates("StridedSlice")
def _strided_slice(call: Call) -> Value:
    build, x, index = call.build, call[0], strided_index(call)
    named = sum(entry is not None and entry is not ... for entry in index)
    if named > x.rank or index.count(...) > 1:
        raise Unsupported("the index does not fit its operand")
    axis, skipped = 0, x.rank - named
    for entry in index:
        if entry is ...:
            axis += skipped
        elif entry is None:
            x, axis = build.insert_axis(x, axis), axis + 1
        elif isinstance(entry, slice):
            x, axis = _cut(build, x, axis, *_span(entry, x.shape[axis])), axis + 1
        else:
            size, from_end = x.shape[axis], _is_negative(entry)
            require_room(build, -entry if from_end else entry + 1, size)
            x = without_axis(build, _cut(build, x, axis, entry + size * from_end, 1), axis)
    return x


@translates("ReverseV2")
def _reverse(call: Call) -> Value:
    x = call[0]
    for axis in axes_in(call.integers(1), x.rank):
        x = call.build.flip(x, axis)
    return x


@translates("Roll")
def _roll(call: Call) -> Value:
    build, x, shifts, axes = call.build, call[0], call.integers(1), call.integers(2)
    if len(shifts) != len(axes):
        raise Unsupported("it needs a shift for each axis")
    for shift, axis in zip(shifts, (axis_in(axis, x.rank) for axis in axes), strict=True):
        if not isinstance(size := x.shape[axis], int):
            raise Unsupported("it rolls an axis whose size depends on the request")
        if size and (moved := shift % size):
            x = build.concat(_parts(call, x, axis, [size - moved, moved])[::-1], axis)
    return x


@translates("Pad", "PadV2")
def _pad(call: Call) -> Value:
    build, x, widths = call.build, call[0], valid(call.sizes(1))
    if call.known(1).shape != (x.rank, 2):
        raise Unsupported("it needs two widths for each axis")
    fill = call.scalar(2) if call.node.op == "PadV2" else build.constant(0, x.dtype)
    for axis in range(x.rank):
        x = padded(build, x, axis, widths[2 * axis], widths[2 * axis + 1], fill)
    return x


def strided_index(call: Call) -> Index:
    """StridedSlice's masks, as the Python index that they encode."""
    names = "begin", "end", "ellipsis", "new_axis", "shrink_axis"
    masks = [call.attr(f"{name}_mask").i for name in names]
    starts, stops, steps = call.sizes(1), call.sizes(2), call.integers(3)
    if not len(starts) == len(stops) == len(steps):
        raise Unsupported("its bounds differ in number")
    index: list[Size | slice | EllipsisType | None] = []
    for bit, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        from_start, to_end, ellipsis, new_axis, shrink = (mask >> bit & 1 for mask in masks)
        if step == 0 or (shrink and (step < 0 or from_start)):
            raise Unsupported("its strides or masks are unusual")
        if ellipsis or new_axis:
            index.append(... if ellipsis else None)
        else:
            span = slice(None if from_start else start, None if to_end else stop, step)
            index.append(start if shrink else span)
    return tuple(index)


def require_room(build: Builder, end: Size, size: Size) -> None:
    build.require(_least(end, size), end, "it reaches past the end of an axis")


def _span(entry: slice, size: Size) -> tuple[Size, Size, int]:
    """The start, length and step, with bounds clamped to the axis as Python clamps them."""
    is_backward = entry.step < 0

    def bound(given: Size | None, default: Size) -> Size:
        """For a backward slice it is one more than Python's, so that it is never negative."""
        if given is None:
            return default
        return _excess(size, -given - is_backward) if _is_negative(given) else given + is_backward

    first, last = (entry.stop, entry.start) if is_backward else (entry.start, entry.stop)
    low, high = bound(first, 0), bound(last, size)
    high = high if last is None or _is_negative(last) else _least(high, size)
    length = ceil_div(_excess(high, low), abs(entry.step))
    return high - 1 if is_backward else low, length, entry.step


def _is_negative(bound: Size) -> bool:
    """A symbolic size is never negative here, as `Call.sizes` refuses any that could be."""
    return isinstance(bound, int) and bound < 0


def _least(a: Size, b: Size) -> Size:
    """The minimum, as a plain size where one is known never to exceed the other."""
    return a if is_never_negative(b - a) else b if is_never_negative(a - b) else minimum(a, b)


def _excess(a: Size, b: Size) -> Size:
    return a - b if b == 0 or is_never_negative(a - b) else maximum(a - b, 0)


def _cut(build: Builder, x: Value, axis: int, start: Size, length: Size, step: int = 1) -> Value:
    part = build.slice(x, axis, start, length, step)
    if part.is_static and part.operands and not isinstance(start, int):
        raise Unsupported("which weights it takes depends on the request")
    return part


def _parts(call: Call, x: Value, axis: int, lengths: list[Size]) -> list[Value]:
    *starts, end = accumulate(lengths, initial=0)
    x = call.build.assume(x, with_size(x.shape, axis, end), "the parts do not add up")
    return [_cut(call.build, x, axis, *span) for span in zip(starts, lengths, strict=True)]
