"""Elementwise ops and reductions."""

import math
from collections.abc import Sequence

import torch

from pengdnn.bridges.torch.tensors import neutral_type
from pengdnn.bridges.torch.translate.call import Call, Operand, Translator, whole_number
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.graph import Unsupported, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Poly, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_SAME_NAME = (
    *("neg", "abs", "sqrt", "rsqrt", "floor", "ceil", "round", "exp", "expm1", "log", "log1p"),
    *("erf", "erfc", "relu", "sigmoid", "tanh", "silu", "mish", "hardsigmoid", "hardswish"),
    *("maximum", "minimum", "mul.Tensor", "mul.Scalar", "div.Tensor", "div.Scalar"),
)
_FUNCTIONS = {op: op.partition(".")[0] for op in _SAME_NAME} | {
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "_prelu_kernel": "prelu",
    "bitwise_not": "not",
    "bitwise_and.Tensor": "and",
    "bitwise_or.Tensor": "or",
    "logical_not": "not",
    "logical_and": "and",
    "logical_or": "or",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_REDUCERS = {
    **dict.fromkeys(("sum", "sum.dim_IntList"), "sum"),
    **dict.fromkeys(("mean", "mean.dim"), "mean"),
    **dict.fromkeys(("prod", "prod.dim_int"), "product"),
    **dict.fromkeys(("amax", "max", "max.dim"), "max"),
    **dict.fromkeys(("amin", "min", "min.dim"), "min"),
    **dict.fromkeys(("all", "all.dim"), "all"),
    **dict.fromkeys(("any", "any.dim"), "any"),
}


@translates(*_FUNCTIONS)
def _elementwise(call: Call, *operands: Operand) -> Value:
    return call.apply(_FUNCTIONS[call.op], *operands)


@translates(*(f"{op}.{form}" for op in _COMPARISONS for form in ("Tensor", "Scalar")))
def _compare(call: Call, a: Value, b: Operand) -> Value:
    if isinstance(b, Poly):
        raise Unsupported("it takes a size as data")
    traced = torch.fx.map_arg(call.node.args, lambda node: node.meta["val"])
    common = neutral_type(torch.result_type(*traced))
    if not isinstance(b, Value):
        b = call.operand(b, common)  # Then rounded to a half, if that is what it meets.
    sides = (call.operand(x, common) for x in (a, b))
    return call.build.apply(_COMPARISONS[call.op.partition(".")[0]], *sides)


@translates("isnan")
def _is_nan(call: Call, x: Value) -> Value:
    x = call.operand(x, x.dtype)
    return call.build.apply("not_equal", x, x)


@translates("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar")
def _add(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    scaled = b if alpha == 1 else call.apply("mul", b, alpha)
    return call.apply(call.op.partition(".")[0], a, scaled)


@translates("rsub.Scalar", "rsub.Tensor")
def _subtract_from(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return call.apply("sub", b, a if alpha == 1 else call.apply("mul", a, alpha))


@translates("addcmul")
def _add_product(call: Call, x: Value, a: Value, b: Value, value: Operand = 1) -> Value:
    scaled = a if value == 1 else call.apply("mul", a, value)
    return call.apply("add", x, call.apply("mul", scaled, b))


@translates("reciprocal")
def _reciprocal(call: Call, x: Value) -> Value:
    return call.apply("div", 1, x)


@translates("remainder.Scalar", "floor_divide", "div.Tensor_mode")
def _floor_divide(call: Call, x: Value, divisor: Operand, rounding_mode: str = "floor") -> Value:
    """PyTorch raises on a division by 0, which a kernel cannot."""
    if rounding_mode != "floor" or not isinstance(divisor, int) or divisor <= 0:
        raise Unsupported("it does not round down, or the divisor is not a positive constant")
    return call.apply("floor_mod" if call.op == "remainder.Scalar" else "floor_div", x, divisor)


@translates("pow.Tensor_Scalar")
def _power(call: Call, x: Value, exponent: Operand) -> Value:
    if exponent in (2, 3):
        square = call.apply("square", x)
        return square if exponent == 2 else call.apply("mul", square, x)
    if exponent in (0.5, -0.5):
        return call.apply("sqrt" if exponent == 0.5 else "rsqrt", x)
    return call.apply("pow", x, exponent)


@translates("log2", "log10")
def _logarithm(call: Call, x: Value) -> Value:
    return call.apply("div", call.apply("log", x), math.log(int(call.op.removeprefix("log"))))


@translates("clamp", "clamp.Tensor")
def _clamp(call: Call, x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    x = x if low is None else call.apply("maximum", x, low)
    return x if high is None else call.apply("minimum", x, high)


@translates("hardtanh")
def _hard_tanh(call: Call, x: Value, low: Operand = -1, high: Operand = 1) -> Value:
    return call.apply("minimum", call.apply("maximum", x, low), high)


@translates("leaky_relu")
def _leaky_relu(call: Call, x: Value, slope: Operand = 0.01) -> Value:
    return call.apply("prelu", x, slope)


@translates("elu")
def _elu(call: Call, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if input_scale != 1:
        raise Unsupported("it scales its input")
    y = call.apply("elu", x)
    y = y if alpha == 1 else call.apply("prelu", y, alpha)
    return y if scale == 1 else call.apply("mul", y, scale)


@translates("gelu")
def _gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    return call.apply("gelu_tanh" if approximate == "tanh" else "gelu", x)


@translates("softplus")
def _softplus(call: Call, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    scaled = call.apply("mul", x, beta)
    smooth = call.apply("div", call.apply("softplus", scaled), beta)
    is_linear = call.apply("greater", scaled, threshold)
    return call.build.apply("select", is_linear, call.operand(x), smooth)


@translates("where.self")
def _where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    condition = call.build.cast(condition, DType.BOOL)
    return call.build.apply("select", condition, call.operand(a), call.operand(b))


@translates("masked_fill.Scalar", "masked_fill.Tensor")
def _masked_fill(call: Call, x: Value, mask: Value, value: Operand) -> Value:
    return call.build.apply("select", mask, call.operand(value), call.operand(x))


@translates("_to_copy")
def _convert(call: Call, x: Value) -> Value:
    return call.operand(x)


@translates(*_REDUCERS)
def _reduce(
    call: Call, x: Value, dim: int | Sequence[int] | None = None, keepdim: bool = False
) -> Value:
    """Of `max.dim` and `min.dim`, it gives the values but not their positions."""
    return call.build.reshape(_reduced(call, _REDUCERS[call.op], call.operand(x), dim), call.shape)


@translates("linalg_vector_norm")
def _norm(
    call: Call, x: Value, order: float = 2, dim: Sequence[int] | None = None, keepdim: bool = False
) -> Value:
    if order not in (1, 2):
        raise Unsupported("only the norms of order 1 and 2 have a kernel")
    total = _reduced(call, "sum", call.apply("abs" if order == 1 else "square", x), dim)
    return call.build.reshape(total if order == 1 else call.apply("sqrt", total), call.shape)


@translates("var.correction", "std.correction")
def _variance(
    call: Call,
    x: Value,
    dim: Sequence[int] | None = None,
    correction: float | None = None,
    keepdim: bool = False,
) -> Value:
    centred = call.apply("sub", x, _reduced(call, "mean", call.operand(x), dim))
    count = whole_number(product(x.shape[axis] for axis in _axes(x, dim)))
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = call.apply("div", _reduced(call, "sum", call.apply("square", centred), dim), freedom)
    result = variance if call.op == "var.correction" else call.apply("sqrt", variance)
    return call.build.reshape(result, call.shape)


def _reduced(call: Call, reducer: str, x: Value, dim: int | Sequence[int] | None) -> Value:
    """The axes stay, with size 1."""
    for axis in _axes(x, dim):
        x = call.build.reduce(reducer, x, axis)
    return x


def _axes(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """Innermost first. Naming none means all."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return sorted((axis_in(axis, x.rank) for axis in named), reverse=True)
