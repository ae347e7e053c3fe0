"""Post-op chains as users write them: `["relu", ("scale", 0.5), ("add", array)]`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Literal, TypeAlias, get_args

import numpy as np

from pengdnn.ir import Builder, Value
from pengdnn.ops.arrays import FLOATS, Floats, as_typed

PostOp: TypeAlias = "str | tuple[str, object]"

Activation = Literal["relu", "relu6", "sigmoid", "tanh", "gelu", "gelu_tanh", "silu"]
"""Those of `kernels.activations` that arrays offer both as post-ops and in `elementwise`."""

ACTIVATIONS = {name: name for name in get_args(Activation)} | {"gelu_erf": "gelu"}
WITH_OPERAND = {
    **dict.fromkeys(("bias", "add"), "add"),
    **dict.fromkeys(("scale", "mul"), "mul"),
    **dict.fromkeys(("leaky_relu", "prelu"), "prelu"),
    "sub": "sub",
}


@dataclass(frozen=True)
class Chain:
    """Operands are arrays even where users gave numbers, so that no value is compiled in."""

    functions: tuple[str, ...]
    operands: dict[str, Floats]


def parse_chain(bias: object, post_ops: Iterable[PostOp]) -> Chain:
    if isinstance(post_ops, str):
        raise TypeError(f"post_ops must be a list, such as [{post_ops!r}]")
    functions = [] if bias is None else ["add"]
    operands = {} if bias is None else {"bias": as_operand(bias, "bias")}
    for index, post_op in enumerate(post_ops):
        where = f"post_ops[{index}]"
        match post_op:
            case str(name) if name in ACTIVATIONS:
                functions.append(ACTIVATIONS[name])
            case [str(name), operand] if name in WITH_OPERAND:
                functions.append(WITH_OPERAND[name])
                operands[where] = as_operand(operand, where)
            case _:
                raise ValueError(
                    f"{where} is not a post-op. Give one of {', '.join(ACTIVATIONS)}, "
                    f"or a pair of one of {', '.join(WITH_OPERAND)} and a number or array"
                )
    return Chain(tuple(functions), operands)


def as_operand(x: object, name: str) -> Floats:
    """A number, or an array of any of our float types, as float32."""
    if isinstance(x, Real):
        return np.asarray(x, np.float32)
    return as_typed(x, name, FLOATS).astype(np.float32, copy=False)


def apply_chain(
    build: Builder, x: Value, functions: Iterable[str], operands: Iterator[Value]
) -> Value:
    for function in functions:
        arguments = [build.expand(next(operands), x.shape)] if function in _BINARY else []
        x = build.apply(function, x, *arguments)
    return x


_BINARY = set(WITH_OPERAND.values())
