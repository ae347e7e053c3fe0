"""Ops that sum, accumulate or rank along an axis."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, axes_in
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.movement import padded
from pengdnn.ir.composites.ranking import position_of_extreme
from pengdnn.ir.composites.reductions import reduce_axes
from pengdnn.ir.ops.ranking import Order, top_k
from pengdnn.ir.ops.totals import running_total

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_REDUCERS = {op: op.lower() for op in ("Sum", "Mean", "Max", "Min", "All", "Any")} | {
    "Prod": "product"
}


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
    axis, is_max = axis_in(call.number(1), call[0].rank), call.node.op == "ArgMax"
    return position_of_extreme(call.build, call[0], axis, call.dtype, largest=is_max, nan="loses")


@translates("TopKV2")
def _top(call: Call) -> list[Value]:
    """Where NaN goes depends on TensorFlow's heap and vector length, so NaN makes it fall back."""
    order = Order(is_largest=True, is_stable=True, refuses_nan=True)
    if not call.attr("sorted").b:
        raise Unsupported("the order of unsorted results is that of TensorFlow's own heap")
    scores, places = top_k(call.build, call[0], call.size(1), order)
    return [scores, call.build.cast(places, call.dtype_of(1))]
