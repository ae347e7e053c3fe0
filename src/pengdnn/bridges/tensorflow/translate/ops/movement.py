"""Ops that rearrange, join or repeat elements."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, even_share, valid
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.ops.numbers import scalar
from pengdnn.jit.size import ceil_div, maximum, product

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
    if call.attr("shape").shape.unknown_rank:
        return call[0]
    if len(dims) != call[0].rank:
        raise Unsupported("the rank differs")
    shape = tuple(own if d.size < 0 else d.size for own, d in zip(call[0].shape, dims, strict=True))
    return call.build.assume(call[0], shape, "a size is not the declared one")


@translates("Reshape")
def _reshape(call: Call) -> Value:
    shape = call.sizes(1)
    if -1 in shape:
        at = shape.index(-1)
        shape[at] = even_share(product(call[0].shape), product(shape[:at] + shape[at + 1 :]))
    return call.build.reshape(call[0], valid(shape))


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


@translates("Tile")
def _tile(call: Call) -> Value:
    x, counts = call[0], valid(call.sizes(1))
    if len(counts) != x.rank:
        raise Unsupported("it needs a count for each axis")
    for axis, count in enumerate(counts):
        x = call.build.repeat(x, axis, count)
    return x


@translates("Range")
def _range(call: Call) -> Value:
    if not call.dtype.is_integer or not (step := call.number(2)):
        raise Unsupported("only ranges of integers have a kernel")
    build, (start,), (stop,) = call.build, call.known(0).ravel(), call.known(1).ravel()
    if (start, step) == (0, 1):
        return build.iota(call.size(1), call.dtype)
    reach = stop - start if step > 0 else start - stop
    build.require(maximum(reach, 0), reach, "a range ends before it starts")
    steps = build.iota(ceil_div(maximum(reach, 0), abs(step)), call.dtype)
    return build.apply("add", build.apply("mul", steps, step), scalar(build, start, call.dtype))


@translates("BroadcastTo")
def _broadcast_to(call: Call) -> Value:
    return call.build.expand(call[0], valid(call.sizes(1)))


@translates("Fill")
def _fill(call: Call) -> Value:
    return call.build.expand(call.scalar(1), valid(call.sizes(0)))


@translates("ZerosLike", "OnesLike")
def _filled_like(call: Call) -> Value:
    return call.build.constant(int(call.node.op == "OnesLike"), call.dtype, call.shape(0))
