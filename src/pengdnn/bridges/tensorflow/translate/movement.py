"""Ops that move, select or repeat elements."""

from itertools import accumulate

from pengdnn.bridges.tensorflow.translate.call import Call, Translator, axis_in, registrar
from pengdnn.bridges.tensorflow.translate.slices import apply_index, strided_index
from pengdnn.graph import Unsupported, Value
from pengdnn.jit.size import Shape, Size, exact_quotient, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("Identity", "StopGradient", "PreventGradient", "Snapshot")
def _identity(call: Call) -> Value:
    call.ignore("message")
    return call[0]


@translates("IdentityN")
def _identities(call: Call) -> list[Value]:
    call.ignore("T")
    return call.values()


@translates("ReadVariableOp")
def _read_variable(call: Call) -> Value:
    if not call[0].is_static:
        raise Unsupported("a signature may write this variable, or its shape is unknown")
    return call[0]


@translates("EnsureShape")
def _ensure_shape(call: Call) -> Value:
    dims = call.attr("shape").shape.dim
    if len(dims) != call[0].rank:
        raise Unsupported("the rank differs")
    shape = tuple(own if d.size < 0 else d.size for own, d in zip(call[0].shape, dims, strict=True))
    return call.build.assume(call[0], shape, "a size is not the declared one")


@translates("Reshape")
def _reshape(call: Call) -> Value:
    shape = call.sizes(1)
    if -1 in shape:
        at = shape.index(-1)
        rest = exact_quotient(product(call[0].shape), product(shape[:at] + shape[at + 1 :]))
        if rest is None:
            raise Unsupported("the size for -1 is not known to divide evenly")
        shape[at] = rest
    return call.build.reshape(call[0], _valid(shape))


@translates("ExpandDims")
def _expand_dims(call: Call) -> Value:
    return call.build.insert_axis(call[0], axis_in(call.number(1), call[0].rank + 1))


@translates("Squeeze")
def _squeeze(call: Call) -> Value:
    x = call[0]
    axes = {axis_in(axis, x.rank) for axis in call.attr("squeeze_dims").list.i}
    if not axes and not all(isinstance(size, int) for size in x.shape):
        raise Unsupported("its rank depends on the request")
    axes = axes or {axis for axis, size in enumerate(x.shape) if size == 1}
    ones = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    x = call.build.assume(x, ones, "a squeezed size is not 1")
    return call.build.reshape(x, tuple(s for axis, s in enumerate(ones) if axis not in axes))


@translates("Transpose")
def _transpose(call: Call) -> Value:
    return call.build.transpose(call[0], call.integers(1))


@translates("ConcatV2")
def _concat(call: Call) -> Value:
    return call.build.concat(call.values(-1), axis_in(call.number(-1), call[0].rank))


@translates("Pack")
def _pack(call: Call) -> Value:
    axis = axis_in(call.attr("axis").i, call[0].rank + 1)
    return call.build.concat([call.build.insert_axis(x, axis) for x in call.values()], axis)


@translates("Unpack")
def _unpack(call: Call) -> list[Value]:
    x, count = call[0], len(call.node.ports)
    axis = axis_in(call.attr("axis").i, x.rank)
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    return [call.build.reshape(part, shape) for part in _cut(call, x, axis, [1] * count)]


@translates("Split")
def _split(call: Call) -> list[Value]:
    x, count = call[1], len(call.node.ports)
    axis = axis_in(call.number(0), x.rank)
    if (length := exact_quotient(x.shape[axis], count)) is None:
        raise Unsupported("the size is not known to divide evenly")
    return _cut(call, x, axis, [length] * count)


@translates("SplitV")
def _split_unevenly(call: Call) -> list[Value]:
    x, lengths = call[0], call.integers(1)
    axis = axis_in(call.number(2), x.rank)
    if -1 in lengths and isinstance(size := x.shape[axis], int):
        lengths[lengths.index(-1)] = size - sum(lengths) - 1
    return _cut(call, x, axis, list(_valid(list(lengths))))


@translates("Slice")
def _slice(call: Call) -> Value:
    x = call[0]
    for axis, (start, length) in enumerate(zip(call.integers(1), call.sizes(2), strict=True)):
        size = x.shape[axis]
        length = size - start if length == -1 else length
        spare = size - start - length
        whole = (start, spare) == (0, 0)
        if not (
            whole
            or (
                isinstance(length, int)
                and isinstance(spare, int)
                and min(start, length, spare) >= 0
            )
        ):
            raise Unsupported("it is not known to stay within bounds")
        x = call.build.slice(x, axis, start, length)
    return x


@translates("StridedSlice")
def _strided_slice(call: Call) -> Value:
    return apply_index(call.build, call[0], strided_index(call))


@translates("Tile")
def _tile(call: Call) -> Value:
    x, counts = call[0], _valid(call.sizes(1))
    if len(counts) != x.rank:
        raise Unsupported("it needs a count for each axis")
    for axis, count in enumerate(counts):
        x = call.build.repeat(x, axis, count)
    return x


@translates("Range")
def _range(call: Call) -> Value:
    if not call.dtype.is_integer or (call.number(0), call.number(2)) != (0, 1):
        raise Unsupported("only ranges that count up from 0 have a kernel")
    (length,) = _valid(call.sizes(1))
    return call.build.iota(length, call.dtype)


@translates("OneHot")
def _one_hot(call: Call) -> Value:
    build, ids, (depth,) = call.build, call[0], _valid(call.sizes(1))
    axis = axis_in(call.attr("axis").i, ids.rank + 1)
    classes = build.reshape(build.iota(depth, ids.dtype), (depth, *[1] * (ids.rank - axis)))
    is_hot = build.apply("equal", build.insert_axis(ids, axis), classes)
    return build.apply("select", is_hot, call[2], call[3])


@translates("BroadcastTo")
def _broadcast_to(call: Call) -> Value:
    return call.build.expand(call[0], _valid(call.sizes(1)))


@translates("Fill")
def _fill(call: Call) -> Value:
    return call.build.expand(call[1], _valid(call.sizes(0)))


@translates("ZerosLike", "OnesLike")
def _filled_like(call: Call) -> Value:
    return call.build.constant(int(call.node.op == "OnesLike"), call.dtype, call.shape(0))


@translates("ResourceGather", "Gather", "GatherV2")
def _gather(call: Call) -> Value:
    call.ignore("validate_indices")  # TensorFlow checks ids on the CPU whatever this says.
    axis = axis_in(call.number(2), call[0].rank) if call.node.op == "GatherV2" else 0
    return call.build.gather(call[0], call[1], axis)


def _cut(call: Call, x: Value, axis: int, lengths: list[Size]) -> list[Value]:
    *starts, end = accumulate(lengths, initial=0)
    x = call.build.assume(
        x, (*x.shape[:axis], end, *x.shape[axis + 1 :]), "the parts do not add up"
    )
    return [call.build.slice(x, axis, *span) for span in zip(starts, lengths, strict=True)]


def _valid(sizes: list[Size]) -> Shape:
    if any(isinstance(size, int) and size < 0 for size in sizes):
        raise Unsupported("a size is negative")
    return tuple(sizes)
