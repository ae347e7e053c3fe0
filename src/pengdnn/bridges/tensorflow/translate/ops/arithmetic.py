"""Elementwise ops."""

from functools import reduce
from math import inf

import numpy as np

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator
from pengdnn.bridges.tensorflow.translate.ops.strings import compared_with_text
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.jit.dtypes import BYTES, DType

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

# Each op's function in `kernels.activations`.
ACTIVATIONS = {
    "Relu": "relu",
    "Relu6": "relu6",
    "Elu": "elu",
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "Softplus": "softplus",
}
_SAME_NAME = (
    *("Add", "Sub", "Mul", "Neg", "Abs", "Maximum", "Minimum", "Square", "Sqrt", "Rsqrt"),
    *("Floor", "Ceil", "Round", "Exp", "Log", "Log1p", "Erf", "Erfc", "Expm1", "Sign", "Sin"),
    *("Cos", "Less", "Greater"),
)
_FUNCTIONS = {op: op.lower() for op in _SAME_NAME} | {
    **ACTIVATIONS,
    "AddV2": "add",
    "Rint": "round",
    "LessEqual": "less_equal",
    "GreaterEqual": "greater_equal",
    "LogicalAnd": "and",
    "LogicalOr": "or",
    "LogicalNot": "not",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "SelectV2": "select",
}
# Grappler also turns these powers into roots.
_POWERS = {0.5: "sqrt", -0.5: "rsqrt"}


@translates(*_FUNCTIONS)
def _elementwise(call: Call) -> Value:
    return call.build.apply(_FUNCTIONS[call.node.op], *call.values())


@translates("RealDiv", "Div")
def _divide(call: Call) -> Value:
    """Grappler multiplies by a constant's reciprocal, in training too."""
    known = call.tensors.known(call.node.inputs[1])
    if known is None or known.ndim or call.dtype is not DType.F32:
        return call.build.apply("div", *call.values())
    with np.errstate(divide="ignore", over="ignore"):
        return call.build.apply("mul", call[0], float(1 / np.float32(known.item())))


@translates("Equal", "NotEqual")
def _equality(call: Call) -> Value:
    """Python's `==` answers shapes that do not broadcast with a scalar, in place of an error."""
    axes = zip(reversed(call[0].shape), reversed(call[1].shape), strict=False)
    if all(a == b or 1 in (a, b) for a, b in axes):
        call.ignore("incompatible_shape_error")
    if call[0].dtype is DType.STRING:
        return compared_with_text(call)
    return call.build.apply("equal" if call.node.op == "Equal" else "not_equal", *call.values())


@translates("Assert")
def _assert(call: Call) -> list[Value]:
    """A request that fails it goes to TensorFlow, whose own node then gives the message."""
    call.ignore("T", "summarize")
    call.build.require_number(call.build.cast(call.scalar(0), DType.I64), 1, "it does not hold")
    return []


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
    if call[0].dtype.is_float and call.dtype in BYTES:
        raise Unsupported("TensorFlow wraps what does not fit, where our kernel saturates")
    return call.build.cast_as_hosts_do(call[0], call.dtype)


@translates("IsNan")
def _is_nan(call: Call) -> Value:
    return call.build.apply("not_equal", call[0], call[0])


@translates("IsInf", "IsFinite")
def _compare_with_infinity(call: Call) -> Value:
    comparison = "equal" if call.node.op == "IsInf" else "less"
    return call.build.apply(comparison, call.build.apply("abs", call[0]), inf)


@translates("ClipByValue")
def _clip(call: Call) -> Value:
    x, apply = call[0], call.build.apply
    low, high = (
        _alike(call, [x, limit])[1] if limit.rank else limit for limit in call.values()[1:]
    )
    return apply("maximum", apply("minimum", x, high), low)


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


@translates("MulNoNan")
def _multiply_no_nan(call: Call) -> Value:
    apply = call.build.apply
    return apply("select", apply("equal", call[1], 0), 0, apply("mul", call[0], call[1]))


@translates("Xdivy", "Xlogy", "Xlog1py")
def _zero_where_x_is(call: Call) -> Value:
    apply, (x, y), op = call.build.apply, call.values(), call.node.op
    result = apply("div", x, y) if op == "Xdivy" else apply("mul", x, apply(op[1:-1], y))
    return apply("select", apply("equal", x, 0.0), x, result)


@translates("LeftShift", "RightShift")
def _shift(call: Call) -> Value:
    bits = call.number(1)
    if not 0 <= bits < 8 * call.dtype.itemsize - 1:
        raise Unsupported("it shifts by a negative count, or into the sign")
    factor = call.build.constant(2**bits, call.dtype, call.shape(1))
    return call.build.apply("mul" if call.node.op == "LeftShift" else "floor_div", call[0], factor)


@translates("Pow")
def _power(call: Call) -> Value:
    apply, x, known = call.build.apply, call[0], call.tensors.known(call.node.inputs[1])
    exponent = known.item() if known is not None and known.ndim == 0 else None
    if exponent in (1, 2, 3, 4):
        return reduce(lambda a, b: apply("mul", a, b), [x] * int(exponent))
    return apply(_POWERS[exponent], x) if exponent in _POWERS else apply("pow", x, call[1])


@translates("FloorMod", "FloorDiv")
def _floor_divide(call: Call) -> Value:
    apply = call.build.apply
    if call.dtype.is_integer and not all(n > 0 for n in call.integers(1)):  # TensorFlow rejects 0.
        raise Unsupported("the divisor is not a positive constant")
    if call.node.op == "FloorDiv" and not call.dtype.is_integer:
        return apply("floor", apply("div", call[0], call[1]))
    return apply("floor_mod" if call.node.op == "FloorMod" else "floor_div", call[0], call[1])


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


def _alike(call: Call, values: list[Value]) -> list[Value]:
    return [call.build.assume(x, values[0].shape, "the operands' sizes differ") for x in values]
