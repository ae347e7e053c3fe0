"""The activations, each as one formula.

A formula takes a vector and `m`, the math functions. It is emitted on float32 with `jit.math`, and
before a step on float64 with `jit.precise`, which gives the correctly rounded result. A number
takes the type of the vector beside it, so a `select` between two numbers needs `x.like(number)`.
"""

from collections.abc import Callable
from math import pi, sqrt
from typing import Protocol, TypeAlias

from pengdnn.jit import math, precise
from pengdnn.jit.code import Module
from pengdnn.jit.dtypes import DType
from pengdnn.jit.vector import Vec, constant
from pengdnn.kernels.function import FLOATS, NUMBERS, Bits, Function, Growth
from pengdnn.targets import TARGETS


class Math(Protocol):
    """What `jit.math` and `jit.precise` both have. Arithmetic, `fma` and `select` are `Vec`'s."""

    def exp(self, x: Vec) -> Vec: ...

    def capped_exp(self, x: Vec) -> Vec:
        """exp(x) up to x = 20. Beyond that it is at least exp(20), and its square is finite."""

    def expm1(self, x: Vec) -> Vec: ...

    def expm1_of_negative(self, x: Vec) -> Vec:
        """A faster exp(x) - 1 for x <= 0."""

    def sigmoid(self, x: Vec) -> Vec: ...

    def softplus(self, x: Vec) -> Vec: ...

    def normal_tail(self, x: Vec) -> Vec:
        """The chance that a standard normal variable exceeds |x|."""


Definition: TypeAlias = Callable[[Vec, Math], Vec]
ACTIVATIONS: dict[str, Function] = {}
_UNUSUAL_COSTS = {"bitcast": 0, "fdiv": 8}


def activation(
    growth: Growth = Growth.UNKNOWN,
    *,
    instructions: int | None = None,
    is_exact: bool = False,
    in_float64: bool = True,
) -> Callable[[Definition], Definition]:
    """Makes a formula known under its own name.

    Its cost is the count of its instructions, unless `instructions` gives a tuned one. `is_exact`
    says that it never rounds, and it then takes integers too. Without `in_float64` it has no
    correctly rounded form, and so must not be offered as a post-op or in the C library.
    """

    def register(formula: Definition) -> Definition:
        def emit(x: Vec) -> Vec:
            return formula(x, math)

        ACTIVATIONS[formula.__name__] = Function(
            emit,
            takes=NUMBERS if is_exact else FLOATS,
            instructions=instructions or _count_instructions(emit),
            bits=Bits.EXACT if is_exact else Bits.APPROXIMATE,
            in_float64=(lambda x: formula(x, precise)) if in_float64 and not is_exact else None,
            growth=growth,
        )
        return formula

    return register


def _count_instructions(emit: Callable[[Vec], Vec]) -> int:
    """For NEON, since a maximum for x86 is written as two instructions and runs as one."""
    code = Module(TARGETS["neon"]).function("count", [])
    emit(constant(code, 0, DType.F32))
    return sum(_UNUSUAL_COSTS.get(each.opname, 1) for each in code.ir.block.instructions)


@activation(Growth.MODEST, is_exact=True)
def relu(x: Vec, m: Math) -> Vec:
    return x.maximum(0)


@activation(Growth.BOUNDED, is_exact=True)
def relu6(x: Vec, m: Math) -> Vec:
    return x.maximum(0).minimum(6)


@activation(Growth.MODEST)
def elu(x: Vec, m: Math) -> Vec:
    return (x < 0.0).select(m.expm1_of_negative(x), x)


@activation(Growth.BOUNDED, instructions=18)
def sigmoid(x: Vec, m: Math) -> Vec:
    return m.sigmoid(x)


@activation(Growth.BOUNDED, instructions=25)
def tanh(x: Vec, m: Math) -> Vec:
    t = m.expm1_of_negative(abs(x) * -2.0)
    return (t / (t + 2.0)).intrinsic("copysign", x)


@activation(instructions=60)
def softplus(x: Vec, m: Math) -> Vec:
    return m.softplus(x)


@activation(Growth.MODEST, instructions=31)
def gelu(x: Vec, m: Math) -> Vec:
    tail = m.normal_tail(x)
    return x * (x < 0.0).select(tail, 1.0 - tail)


@activation(Growth.MODEST, instructions=23)
def gelu_tanh(x: Vec, m: Math) -> Vec:
    """Through (1 + tanh(y)) / 2 = sigmoid(2 y), which does not cancel for negative x."""
    scale = 2 * sqrt(2 / pi)
    return x * m.sigmoid(x * (x * x).fma(0.044715 * scale, scale))


@activation(Growth.MODEST, instructions=19)
def silu(x: Vec, m: Math) -> Vec:
    return x * m.sigmoid(x)


@activation(instructions=28)
def mish(x: Vec, m: Math) -> Vec:
    """tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2), which rounds to 1 from x = 20 on."""
    e = m.capped_exp(x)
    n = e * (e + 2.0)
    return x * (n / (n + 2.0))


@activation(Growth.BOUNDED, in_float64=False)
def hardsigmoid(x: Vec, m: Math) -> Vec:
    return (x + 3.0).maximum(0.0).minimum(6.0) * (1 / 6)


@activation(in_float64=False)
def hardswish(x: Vec, m: Math) -> Vec:
    return x * hardsigmoid(x, m)
