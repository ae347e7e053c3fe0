"""Ops that make, move or repeat elements."""

from collections.abc import Sequence
from itertools import accumulate

from pengdnn.bridges.torch.model.tensors import shape_of
from pengdnn.bridges.torch.translate.ops.call import Call, Operand, Translator, whole_number
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.movement import padded
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, if_less, maximum, terms_of

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("clone", "alias", "detach", "lift_fresh_copy")
def _identity(call: Call, x: Value) -> Value:
    """Values never change, and a region gives each of its outputs memory of its own."""
    return x


@translates("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def _reshape(call: Call, x: Value, *_: object) -> Value:
    return call.build.reshape(x, call.shape)


@translates("expand")
def _expand(call: Call, x: Value, shape: object, implicit: bool = False) -> Value:
    return call.build.expand(x, call.shape)


@translates("copy")
def _overwrite(call: Call, old: Value, new: Value, non_blocking: bool = False) -> Value:
    return call.build.expand(call.operand(new), call.shape)


@translates("permute")
def _permute(call: Call, x: Value, dims: Sequence[int]) -> Value:
    return call.build.transpose(x, [axis_in(dim, x.rank) for dim in dims])


@translates("t", "transpose.int")
def _transpose(call: Call, x: Value, first: int = 0, second: int = -1) -> Value:
    order, a, b = list(range(x.rank)), axis_in(first, x.rank), axis_in(second, x.rank)
    order[a], order[b] = b, a
    return call.build.transpose(x, order)


@translates("slice.Tensor")
def _slice(
    call: Call, x: Value, dim: int = 0, start: Size | None = 0, end: object = None, step: Size = 1
) -> Value:
    axis = axis_in(dim, x.rank)
    first = _position(start or 0, x.shape[axis])
    return call.build.slice(x, axis, first, call.shape[axis], whole_number(step))


@translates("select.int")
def _select(call: Call, x: Value, dim: int, index: Size) -> Value:
    axis = axis_in(dim, x.rank)
    entry = call.build.slice(x, axis, _position(index, x.shape[axis]), 1)
    return call.build.reshape(entry, call.shape)


@translates("flip")
def _flip(call: Call, x: Value, dims: Sequence[int]) -> Value:
    for dim in dims:
        x = call.build.flip(x, axis_in(dim, x.rank))
    return x


@translates("split.Tensor", "split_with_sizes")
def _split(call: Call, x: Value, lengths: object, dim: int = 0) -> list[Value]:
    axis = axis_in(dim, x.rank)
    sizes = [shape_of(part)[axis] for part in call.node.meta["val"]]
    starts = accumulate(sizes, initial=0)
    return [call.build.slice(x, axis, *span) for span in zip(starts, sizes, strict=False)]


@translates("unbind.int")
def _unbind(call: Call, x: Value, dim: int = 0) -> list[Value]:
    axis = axis_in(dim, x.rank)
    entries = (call.build.slice(x, axis, i, 1) for i in range(whole_number(x.shape[axis])))
    return [call.build.reshape(entry, call.shape) for entry in entries]


@translates("cat")
def _concat(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = [call.build.cast(part, call.dtype) for part in parts]
    return call.build.concat(parts, axis_in(dim, len(call.shape)))


@translates("stack")
def _stack(call: Call, parts: Sequence[Value], dim: int = 0) -> Value:
    axis = axis_in(dim, len(call.shape))
    parts = [call.build.insert_axis(call.build.cast(part, call.dtype), axis) for part in parts]
    return call.build.concat(parts, axis)


@translates("slice_scatter")
def _replace_slice(
    call: Call,
    x: Value,
    part: Value,
    dim: int = 0,
    start: Size | None = 0,
    end: object = None,
    step: Size = 1,
) -> Value:
    """What a write to a slice becomes, once the graph is functional."""
    if step != 1:
        raise Unsupported("it has a step")
    build, axis = call.build, axis_in(dim, x.rank)
    first = whole_number(_position(start or 0, x.shape[axis]))
    after = first + whole_number(part.shape[axis])
    rest = whole_number(x.shape[axis]) - after
    parts = build.slice(x, axis, 0, first), part, build.slice(x, axis, after, rest)
    return build.concat([build.cast(p, call.dtype) for p in parts if p.shape[axis]], axis)


@translates("constant_pad_nd")
def _pad(call: Call, x: Value, widths: Sequence[Size], value: Operand = 0) -> Value:
    build, filler = call.build, call.build.cast(call.operand(value), x.dtype)
    for position, width in enumerate(map(whole_number, widths)):
        axis, is_after = x.rank - 1 - position // 2, position % 2
        if width < 0:
            raise Unsupported("it crops")
        x = padded(build, x, axis, *((0, width) if is_after else (width, 0)), filler)
    return x


@translates("tril", "triu")
def _triangle(call: Call, x: Value, diagonal: Size = 0) -> Value:
    build = call.build
    rows, columns = (build.iota(size, DType.I64) for size in x.shape[-2:])
    edge = build.apply("add", build.insert_axis(rows, 1), whole_number(diagonal))
    is_kept = build.apply("less_equal" if call.op == "tril" else "greater_equal", columns, edge)
    return build.apply("select", is_kept, call.operand(x), call.operand(0))


@translates("repeat")
def _repeat(call: Call, x: Value, counts: Sequence[Size]) -> Value:
    x = call.build.reshape(x, (1,) * (len(counts) - x.rank) + x.shape)
    for axis, count in enumerate(counts):
        x = call.build.repeat(x, axis, count)
    return x


@translates("zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones")
def _zeros_or_ones(call: Call, *_: object) -> Value:
    return call.build.expand(call.operand(int("ones" in call.op)), call.shape)


@translates("full", "full_like", "new_full", "scalar_tensor", "fill.Scalar")
def _full(call: Call, *arguments: Operand) -> Value:
    return call.build.expand(call.operand(arguments[-1]), call.shape)


@translates("arange", "arange.start", "arange.start_step")
def _range(call: Call, *bounds: Operand) -> Value:
    start, _, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not isinstance(start, int) or not isinstance(step, int):
        raise Unsupported("its start or step is no whole constant")
    build = call.build
    numbers = build.iota(call.shape[0], DType.I64)
    numbers = numbers if step == 1 else build.apply("mul", numbers, step)
    return call.operand(numbers if start == 0 else build.apply("add", numbers, start))


def _position(index: Size, size: Size) -> Size:
    """Negative ones count from the end."""
    if all(factor > 0 for _, factor in terms_of(index)):
        return index
    return if_less(index, 0, maximum(index + size, 0), index)
