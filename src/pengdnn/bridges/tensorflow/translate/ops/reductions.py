"""Ops that sum, accumulate or rank along an axis."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, axes_in
from pengdnn.bridges.tensorflow.translate.ops.slices import padded, without_axis
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.indexing import positions, unless
from pengdnn.ir.ops.totals import reduce_axes, running_total
from pengdnn.jit.dtypes import DType

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_REDUCERS = {op: op.lower() for op in ("Sum", "Mean", "Max", "Min", "All", "Any")} | {
    "Prod": "product"
}
_LONGEST_RANKED = 64  # Every pair is compared, which beats TensorFlow's heap only on short rows.
_EXACT_IN_A_FLOAT = 2**24
_LOWEST = -(2 - 2**-23) * 2**127


@translates(*_REDUCERS)
def _reduce(call: Call) -> Value:
    return _reduced(call, _REDUCERS[call.node.op], call[0])


@translates("EuclideanNorm")
def _length(call: Call) -> Value:
    return call.build.apply("sqrt", _reduced(call, "sum", call.build.apply("square", call[0])))


def _reduced(call: Call, reducer: str, x: Value) -> Value:
    axes = axes_in(call.integers(1), x.rank)
    x = reduce_axes(call.build, reducer, x, axes)
    if call.attr("keep_dims").b:
        return x
    return call.build.reshape(x, tuple(s for axis, s in enumerate(x.shape) if axis not in axes))


@translates("Cumsum", "Cumprod")
def _accumulate(call: Call) -> Value:
    """In f32 and in order, which gives TensorFlow's bits, and its drift."""
    build, x, is_reversed = call.build, call[0], call.attr("reverse").b
    axis = axis_in(call.number(1), x.rank)
    function, neutral = ("add", 0) if call.node.op == "Cumsum" else ("mul", 1)
    x = build.flip(x, axis) if is_reversed else x
    if call.attr("exclusive").b:
        shifted = padded(build, x, axis, 1, 0, build.constant(neutral, x.dtype))
        x = build.slice(shifted, axis, 0, x.shape[axis])
    x = running_total(build, function, x, axis)
    return build.flip(x, axis) if is_reversed else x


@translates("ArgMax", "ArgMin")
def _position_of_extreme(call: Call) -> Value:
    """The first of equals. To TensorFlow, NaN and -inf equal the lowest finite float."""
    build, x = call.build, call[0]
    axis = axis_in(call.number(1), x.rank)
    size = _rankable(x, axis, _EXACT_IN_A_FLOAT)
    x = x if call.node.op == "ArgMax" else build.apply("neg", x)
    x = build.apply("select", build.apply("greater", x, _LOWEST), x, _LOWEST)
    is_best = build.apply("equal", x, build.reduce("max", x, axis))
    places = positions(build, (size,), x.rank - axis, DType.F32)
    first = build.reduce("min", build.apply("select", is_best, places, size), axis)
    return build.cast(without_axis(build, first, axis), call.dtype)


@translates("TopKV2")
def _top(call: Call) -> list[Value]:
    """An element's rank is how many are ahead of it. Equals keep their order."""
    build, apply, x, k = call.build, call.build.apply, call[0], call.number(1)
    last = axis_in(-1, x.rank)
    size = _rankable(x, last, _LONGEST_RANKED)
    if not 0 < k <= size:
        raise Unsupported("k is out of range")
    # Where NaN goes depends on TensorFlow's heap and on its vector length, so only it can tell.
    has_nan = build.reduce("any", apply("not_equal", x, x), last)
    keys = unless(build, x, has_nan, "a row holds NaN")
    rival, own = build.insert_axis(keys, last + 1), build.insert_axis(keys, last)
    places, rival_places = (positions(build, (size,), rank, DType.F32) for rank in (1, 2))
    wins_tie = apply("and", apply("equal", rival, own), apply("less", rival_places, places))
    is_ahead = apply("or", apply("greater", rival, own), wins_tie)
    ranks = build.reduce("sum", build.cast(is_ahead, DType.F32), last)
    is_chosen = apply("equal", ranks, positions(build, (k,), 2, DType.F32))

    def chosen(candidates: Value) -> Value:
        total = build.reduce("sum", apply("select", is_chosen, candidates, 0.0), last + 1)
        return without_axis(build, total, last + 1)

    return [chosen(build.insert_axis(x, last)), build.cast(chosen(places), call.dtype_of(1))]


def _rankable(x: Value, axis: int, limit: int) -> int:
    size = x.shape[axis]
    if x.dtype is not DType.F32 or not isinstance(size, int) or not 0 < size <= limit:
        raise Unsupported(f"only a known number of floats, up to {limit}, has a kernel")
    return size
