"""Elementwise ops and reductions."""

from functools import reduce

from pengdnn.bridges.tensorflow.translate.call import Call, Translator, axis_in, registrar
from pengdnn.graph import Unsupported, Value
from pengdnn.jit.dtypes import DType

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_SAME_NAME = (
    *("Add", "Sub", "Mul", "Neg", "Abs", "Maximum", "Minimum", "Square", "Sqrt", "Rsqrt"),
    *("Floor", "Ceil", "Round", "Exp", "Log", "Log1p", "Erf", "Erfc", "Relu", "Relu6", "Elu"),
    *("Sigmoid", "Tanh", "Softplus", "Equal", "Less", "Greater"),
)
_FUNCTIONS = {op: op.lower() for op in _SAME_NAME} | {
    "AddV2": "add",
    "RealDiv": "div",
    "Div": "div",
    "Rint": "round",
    "NotEqual": "not_equal",
    "LessEqual": "less_equal",
    "GreaterEqual": "greater_equal",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalNot": "not",
    "SelectV2": "select",
}
_REDUCERS = {op: op.lower() for op in ("Sum", "Mean", "Max", "Min", "All", "Any")} | {
    "Prod": "product"
}


@translates(*_FUNCTIONS)
def _elementwise(call: Call) -> Value:
    return call.build.apply(_FUNCTIONS[call.node.op], *call.values())


@translates("AddN")
def _add_n(call: Call) -> Value:
    return call.build.add_all(_alike(call, call.values()))


@translates("Select")
def _select(call: Call) -> Value:
    """Unlike SelectV2, a vector condition picks whole rows."""
    condition, (then, otherwise) = call[0], _alike(call, call.values()[1:])
    if condition.rank:
        shape = then.shape[:1] if condition.rank == 1 else then.shape
        condition = call.build.assume(condition, shape, "the condition's size differs")
        condition = call.build.reshape(condition, shape + (1,) * (then.rank - len(shape)))
    return call.build.apply("select", condition, then, otherwise)


@translates("Cast")
def _cast(call: Call) -> Value:
    return call.build.cast(call[0], call.dtype)


@translates("LeakyRelu")
def _leaky_relu(call: Call) -> Value:
    return call.build.apply("prelu", call[0], call.attr("alpha").f)


@translates("Selu")
def _selu(call: Call) -> Value:
    apply, x = call.build.apply, call[0]
    negative = apply("mul", apply("elu", x), 1.7580993408473768)
    return apply("select", apply("less", x, 0.0), negative, apply("mul", x, 1.0507009873554805))


@translates("Softsign")
def _softsign(call: Call) -> Value:
    apply = call.build.apply
    return apply("div", call[0], apply("add", apply("abs", call[0]), 1.0))


@translates("Reciprocal", "Inv")
def _reciprocal(call: Call) -> Value:
    return call.build.apply("div", 1.0, call[0])


@translates("SquaredDifference")
def _squared_difference(call: Call) -> Value:
    return call.build.apply("square", call.build.apply("sub", call[0], call[1]))


@translates("DivNoNan")
def _divide_no_nan(call: Call) -> Value:
    apply = call.build.apply
    return apply("select", apply("equal", call[1], 0), 0, apply("div", call[0], call[1]))


@translates("Pow")
def _power(call: Call) -> Value:
    if call.number(1) not in (1, 2, 3, 4) or call.known(1).ndim > call[0].rank:
        raise Unsupported("only small whole powers have a kernel")
    return reduce(lambda a, b: call.build.apply("mul", a, b), [call[0]] * int(call.number(1)))


@translates("FloorMod", "FloorDiv")
def _floor_divide(call: Call) -> Value:
    if call.number(1) <= 0:
        raise Unsupported("the divisor is not a positive constant")
    function = "floor_mod" if call.node.op == "FloorMod" else "floor_div"
    return call.build.apply(function, call[0], call[1])


@translates("Bucketize")
def _bucketize(call: Call) -> Value:
    """Counts the boundaries that x is not below, which puts NaN last, as TensorFlow does."""
    build, x, boundaries = call.build, call[0], list(call.attr("boundaries").list.f)
    if (
        x.dtype is not DType.F32
        or not 0 < len(boundaries) <= 256
        or boundaries != sorted(boundaries)
    ):
        raise Unsupported("only up to 256 sorted boundaries on floats have a kernel")
    passed = (build.apply("not", build.apply("less", x, boundary)) for boundary in boundaries)
    return build.add_all(build.cast(step, DType.I32) for step in passed)


@translates(*_REDUCERS)
def _reduce(call: Call) -> Value:
    x = call[0]
    axes = [axis_in(axis, x.rank) for axis in call.integers(1)]
    if len(set(axes)) < len(axes):
        raise Unsupported("it names an axis twice")
    for axis in sorted(axes, reverse=True):
        x = call.build.reduce(_REDUCERS[call.node.op], x, axis)
    if call.attr("keep_dims").b:
        return x
    return call.build.reshape(x, tuple(s for axis, s in enumerate(x.shape) if axis not in axes))


def _alike(call: Call, values: list[Value]) -> list[Value]:
    return [call.build.assume(x, values[0].shape, "the operands' sizes differ") for x in values]
