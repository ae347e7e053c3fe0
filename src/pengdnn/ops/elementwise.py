from numbers import Integral, Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.kernels.formula import FUNCTIONS
from pengdnn.ops import programs
from pengdnn.ops.arrays import FLOATS, INTEGERS, Array, as_dense, one_of, result_type
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import finished, merged
from pengdnn.ops.post_ops import Activation

# fmt: off
Unary = Literal[
    "abs", "neg", "sign", "square", "sqrt", "rsqrt", "round", "floor", "ceil", "exp", "expm1",
    "log", "log1p", "sin", "cos", "erf", "erfc", "softplus", "mish", "hardsigmoid", "hardswish",
]
Binary = Literal[
    "add", "sub", "mul", "div", "maximum", "minimum", "pow", "floor_mod", "prelu",
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
]
# fmt: on
Function = Activation | Unary | Binary | Literal["elu", "clip", "linear", "sum"]

_OPERAND_COUNTS = {
    **dict.fromkeys(get_args(Unary) + get_args(Activation), range(1, 2)),
    **dict.fromkeys(get_args(Binary), range(2, 3)),
    **dict.fromkeys(("clip", "linear"), range(3, 4)),
    "elu": range(1, 3),
    "sum": range(1, 129),
}
_KERNEL_NAMES = {"linear": "fma", "sum": "add"}


def elementwise(
    function: Function, *operands: object, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """A function of arrays and numbers, with broadcasting: `elementwise("clip", x, 0, 6)`.

    `elu` takes an optional alpha, `prelu` a slope, `linear` a factor and an addend, and `sum` up to
    128 operands. Floats are computed in float32. Comparisons give bool, and the rest the
    operands' type, or float32 if those differ. Numbers and arrays of rank 0 have no say in that.
    """
    for each in operands:
        if type(each) is not np.ndarray:
            operands = _numbers_as_arrays(operands)
            break
    return run((_plan, function, dtype), operands, out)


def sigmoid(x: object, *, dtype: DTypeLike | None = None, out: Array | None = None) -> Array:
    """1 / (1 + exp(-x)), within 4 ulp wherever the result is a normal float32."""
    return run((_plan_sigmoid, dtype), (x,), out)


def _numbers_as_arrays(operands: tuple[Any, ...]) -> tuple[object, ...]:
    """Numbers beside a float array become arrays, so that a new number causes no compile."""
    for each in operands:
        if type(each) is np.ndarray and each.dtype.kind != "i":
            return tuple([np.array(x, "f") if type(x) in (int, float) else x for x in operands])
    return operands


def _plan_sigmoid(dtype: DTypeLike | None, x: object) -> Call:
    return _call("sigmoid", dtype, {"x": as_dense(x, "x")})


def _plan(function: str, dtype: DTypeLike | None, *operands: Any) -> Call:
    one_of(function, "function", _OPERAND_COUNTS)
    if len(operands) not in (counts := _OPERAND_COUNTS[function]):
        wanted = counts[0] if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        plural = "s" * (wanted != 1)
        raise TypeError(f"{function} takes {wanted} operand{plural}, not {len(operands)}")
    named = {f"operands[{i}]": operand for i, operand in enumerate(operands)}
    takes_integers = DType.I64 in FUNCTIONS[_KERNEL_NAMES.get(function, function)].takes
    types = FLOATS + INTEGERS * takes_integers
    arrays = {}
    for name, operand in named.items():
        if not isinstance(operand, Real):
            arrays[name] = as_dense(operand, name, types)
            types = FLOATS if DType.of(arrays[name].dtype).is_float else INTEGERS
    kind = np.result_type(*arrays.values()) if types == INTEGERS else np.dtype(np.float32)
    inputs = {n: arrays[n] if n in arrays else _number(x, n, kind) for n, x in named.items()}
    return _call(function, dtype, inputs)


def _number(number: Any, name: str, kind: np.dtype[Any]) -> Array:
    if kind.kind == "i" and not isinstance(number, Integral):
        raise TypeError(f"{name} is {number}, but the arrays hold integers")
    if kind.kind == "i" and not np.iinfo(kind).min <= number <= np.iinfo(kind).max:
        raise ValueError(f"{name} is {number}, which does not fit {kind}")
    return np.array(number, kind)


def _call(function: str, dtype: DTypeLike | None, inputs: dict[str, Array]) -> Call:
    shape = next(iter(inputs.values())).shape
    for name, array in inputs.items():
        try:
            shape = shape if array.shape == shape else np.broadcast_shapes(shape, array.shape)
        except ValueError:
            message = f"{name} has shape {array.shape}, which does not broadcast with {shape}"
            raise ValueError(message) from None
    operands = tuple(
        (DType.of(a.dtype), tuple(map(int.__eq__, a.shape, shape[len(shape) - a.ndim :])))
        for a in inputs.values()
    )
    first, *others = {kind for kind, spans in operands if spans} or {operands[0][0]}
    if gives := FUNCTIONS[_KERNEL_NAMES.get(function, function)].gives:
        result = result_type(dtype, gives, (gives, *FLOATS))
    elif first.is_float:
        result = result_type(dtype, DType.F32 if others else first)
    else:
        widest = max(kind for kind, _ in operands)
        result = result_type(dtype, widest, (widest,))
    program = programs.executable(elementwise_graph, function, operands, result)
    return Call(program, inputs, shape, result, in_place=True)


def elementwise_graph(
    function: str, operands: tuple[tuple[DType, tuple[bool, ...]], ...], dtype: DType
) -> Graph:
    """Each operand has a type, and says which of its axes span the result's. The others are 1."""
    build, rank = Builder(), max(len(spans) for _, spans in operands)
    shape = tuple(symbol(f"size.{axis}") for axis in range(rank))
    padded = [(False,) * (rank - len(spans)) + spans for _, spans in operands]
    cuts = [a for a in range(1, rank) if any(spans[a] != spans[a - 1] for spans in padded)]
    working = DType.F32 if operands[0][0].is_float else max(kind for kind, _ in operands)
    values = []
    for number, ((kind, spans), full) in enumerate(zip(operands, padded, strict=True)):
        sizes = tuple(
            size if is_spanned else 1 for size, is_spanned in zip(shape, full, strict=True)
        )
        x = build.input(f"operands[{number}]", kind, sizes[rank - len(spans) :])
        values.append(build.cast(merged(build, build.reshape(x, sizes), cuts), working))
    return finished(build, _apply(build, function, values), dtype, shape)


def _apply(build: Builder, function: str, values: list[Value]) -> Value:
    if function == "sum":
        return build.add_all(values) if values[1:] else build.copy(values[0])
    if function == "elu":
        plain = build.apply("elu", values[0])
        return build.apply("prelu", plain, values[1]) if values[1:] else plain
    return build.apply(_KERNEL_NAMES.get(function, function), *values)
