"""Elementwise ops."""

import math

import torch

from pengdnn.bridges.torch.model.tensors import neutral_type
from pengdnn.bridges.torch.translate.ops.call import Call, Operand, Translator
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Poly, product
from pengdnn.passes.patterns import unexpanded

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

# Each op's function in `kernels.activations`. An op with settings has a translator below.
ACTIVATIONS = {
    "relu": "relu",
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "silu": "silu",
    "mish": "mish",
    "hardsigmoid": "hardsigmoid",
    "hardswish": "hardswish",
}
_SAME_NAME = (
    *("neg", "abs", "sqrt", "rsqrt", "floor", "ceil", "round", "exp", "expm1", "log", "log1p"),
    *("erf", "erfc", "log2", "log10", "sin", "cos", "maximum", "minimum"),
)
_FUNCTIONS = {op: op for op in _SAME_NAME} | {
    **ACTIVATIONS,
    **dict.fromkeys(("clamp_min", "clamp_min.Tensor"), "maximum"),
    **dict.fromkeys(("clamp_max", "clamp_max.Tensor"), "minimum"),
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


@translates(*_FUNCTIONS)
def _elementwise(call: Call, *operands: Operand) -> Value:
    return call.apply(_FUNCTIONS[call.op], *map(call.operand, operands))


@translates("mul.Tensor", "mul.Scalar", "div.Tensor", "div.Scalar")
def _scale(call: Call, a: Operand, b: Operand) -> Value:
    """One number on the right is the only operand that ATen does not round to a 16-bit type."""
    is_one_number = not isinstance(b, Value) or product(unexpanded(b).shape) == 1
    factor = b if is_one_number else call.operand(b)
    return call.apply(call.op.partition(".")[0], call.operand(a), factor)


@translates(*(f"{op}.{form}" for op in _COMPARISONS for form in ("Tensor", "Scalar")))
def _compare(call: Call, a: Value, b: Operand) -> Value:
    if isinstance(b, Poly):
        raise Unsupported("it takes a size as data")
    traced = torch.fx.map_arg(call.node.args, lambda node: node.meta["val"])
    common = neutral_type(torch.result_type(*traced))
    sides = (call.operand(x, common) for x in (a, b))
    return call.build.apply(_COMPARISONS[call.op.partition(".")[0]], *sides)


@translates("isnan")
def _is_nan(call: Call, x: Value) -> Value:
    x = call.operand(x, x.dtype)
    return call.build.apply("not_equal", x, x)


@translates("add.Tensor", "add.Scalar", "sub.Tensor", "sub.Scalar")
def _add(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return call.apply(call.op.partition(".")[0], call.operand(a), _times(call, b, alpha))


@translates("rsub.Scalar", "rsub.Tensor")
def _subtract_from(call: Call, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return call.apply("sub", call.operand(b), _times(call, a, alpha))


def _times(call: Call, x: Operand, alpha: Operand) -> Value:
    return call.operand(x) if alpha == 1 else call.apply("mul", *map(call.operand, (x, alpha)))


@translates("addcmul")
def _add_product(call: Call, x: Value, a: Value, b: Value, value: Operand = 1) -> Value:
    x, a, b = map(call.operand, (x, a, b))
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
    function = "floor_mod" if call.op == "remainder.Scalar" else "floor_div"
    return call.apply(function, x, call.operand(divisor))


@translates("pow.Tensor_Scalar")
def _power(call: Call, x: Value, exponent: Operand) -> Value:
    if exponent in (2, 3):
        square = call.apply("square", x)
        if call.dtype is DType.BF16:  # Unlike a float16's, its square is rounded on the way.
            square = call.operand(square)
        return square if exponent == 2 else call.apply("mul", square, x)
    if exponent in (0.5, -0.5):
        return call.apply("sqrt" if exponent == 0.5 else "rsqrt", x)
    return call.apply("pow", x, call.operand(exponent))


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


@translates("glu")
def _gated(call: Call, x: Value, dim: int = -1) -> Value:
    axis = axis_in(dim, x.rank)
    half = call.shape[axis]
    values, gates = (call.build.slice(x, axis, start, half) for start in (0, half))
    return call.apply("mul", values, call.apply("sigmoid", gates))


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


@translates("nan_to_num")
def _replace_special_values(
    call: Call,
    x: Value,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Value:
    if not x.dtype.is_float:
        return x
    y, most = call.operand(x), torch.finfo(call.node.meta["val"].dtype).max
    result = call.build.apply("select", call.apply("equal", y, y), y, call.operand(nan or 0))
    for sign, given in (1, posinf), (-1, neginf):
        substitute = call.operand(sign * most if given is None else given)
        is_infinite = call.apply("equal", y, sign * math.inf)
        result = call.build.apply("select", is_infinite, substitute, result)
    return result


@translates("masked_fill.Scalar", "masked_fill.Tensor")
def _masked_fill(call: Call, x: Value, mask: Value, value: Operand) -> Value:
    return call.build.apply("select", mask, call.operand(value), call.operand(x))


@translates("_to_copy")
def _convert(call: Call, x: Value) -> Value:
    return call.operand(x)
