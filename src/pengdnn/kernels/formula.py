"""Elementwise expressions. One form serves alone, after a GEMM and before a reduction."""

import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from pengdnn.jit import math, precise
from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast, cast_as_hosts_do
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.vector import Vec, constant
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import View

_FLOATS = (DType.F32,)
_INTEGERS = (DType.I32, DType.I64)
_NUMBERS = _FLOATS + _INTEGERS
_BOOLS = (DType.BOOL,)
_ALL = _NUMBERS + _BOOLS + HALVES + BYTES


class Bits(Enum):
    EXACT = auto()
    ROUNDED = auto()
    """The nearest float to the true result, which IEEE 754 makes the same everywhere."""
    APPROXIMATE = auto()
    """Its last bits are those of our formula, and a host's may differ."""


@dataclass(frozen=True)
class Function:
    emit: Callable[..., Vec]
    takes: tuple[DType, ...] = _FLOATS
    """The types that its last argument may have."""
    gives: DType | None = None
    """Where that differs from its last argument's type."""
    instructions: int = 1
    bits: Bits = Bits.EXACT
    """On floats."""
    in_float64: Callable[[Vec], Vec] | None = None
    """For an approximation that arrays or the C library can put before a step."""


def _rounded(
    emit: Callable[..., Vec], takes: tuple[DType, ...] = _FLOATS, instructions: int = 1
) -> Function:
    return Function(emit, takes, None, instructions, Bits.ROUNDED)


def _approximate(
    emit: Callable[..., Vec], instructions: int, in_float64: Callable[[Vec], Vec] | None = None
) -> Function:
    return Function(emit, _FLOATS, None, instructions, Bits.APPROXIMATE, in_float64)


def _comparison(symbol: str) -> Function:
    return Function(lambda a, b: a.compare(symbol, b), _NUMBERS, DType.BOOL)


def _floor_divide(a: Vec, b: Vec) -> Vec:
    """As NumPy's, it gives 0 for a divisor of 0. The CPU would trap on that, or on -1."""
    by_zero, by_minus_one = b.compare("==", 0), b.compare("==", -1)
    safe = (by_zero | by_minus_one).select(1, b)
    quotient = a / safe
    whole = quotient * safe
    quotient = quotient - cast((safe > 0).select(whole > a, whole < a), a.dtype)
    return by_zero.select(0, by_minus_one.select(-a, quotient))


def _floor_mod(a: Vec, b: Vec) -> Vec:
    if a.dtype is DType.F32:
        return math.floor_mod(a, b)
    return b.compare("==", 0).select(0, a - _floor_divide(a, b) * b)


def _sign(x: Vec) -> Vec:
    return (x > 0).select(1, (x < 0).select(-1, x))


FUNCTIONS = {
    "add": _rounded(operator.add, _NUMBERS),
    "sub": _rounded(operator.sub, _NUMBERS),
    "mul": _rounded(operator.mul, _NUMBERS),
    "div": _rounded(operator.truediv, instructions=8),
    "floor_div": Function(_floor_divide, _INTEGERS, instructions=40),
    "floor_mod": _rounded(_floor_mod, _NUMBERS, instructions=60),
    "fma": _rounded(Vec.fma),
    "pow": _approximate(math.power, 110),
    "sign": Function(_sign, _NUMBERS, instructions=4),
    "neg": Function(operator.neg, _NUMBERS),
    "abs": Function(abs, _NUMBERS),
    "maximum": Function(Vec.maximum, _NUMBERS),
    "minimum": Function(Vec.minimum, _NUMBERS),
    "clip": Function(lambda x, low, high: x.maximum(low).minimum(high), _NUMBERS, instructions=2),
    "square": _rounded(lambda x: x * x, _NUMBERS),
    "sqrt": _rounded(lambda x: x.intrinsic("sqrt"), instructions=10),
    "rsqrt": _approximate(lambda x: 1.0 / x.intrinsic("sqrt"), 18),
    "floor": Function(lambda x: x.intrinsic("floor")),
    "ceil": Function(lambda x: x.intrinsic("ceil")),
    "round": Function(lambda x: x.intrinsic("roundeven")),
    "exp": _approximate(math.exp, 20, precise.exp),
    "expm1": _approximate(math.expm1, 36),
    "log": _approximate(math.log, 30, precise.log),
    "log1p": _approximate(math.log1p, 45),
    # Their results tend to be floored, also where we cannot see it.
    "log2": _approximate(precise.rounded_once(precise.log_to(2)), 80),
    "log10": _approximate(precise.rounded_once(precise.log_to(10)), 80),
    "sin": _approximate(math.sine, 90),
    "cos": _approximate(partial(math.sine, phase=0.25), 90),
    "erf": _approximate(math.erf, 42),
    "erfc": _approximate(math.erfc, 30),
    "relu": Function(lambda x: x.maximum(0), _NUMBERS),
    "relu6": Function(lambda x: x.maximum(0).minimum(6), _NUMBERS, instructions=2),
    "prelu": _rounded(lambda x, slope: (x < 0.0).select(x * slope, x), instructions=3),
    "elu": _approximate(math.elu, 16, precise.elu),
    "sigmoid": _approximate(math.sigmoid, 18, precise.sigmoid),
    "tanh": _approximate(math.tanh, 25, precise.tanh),
    "softplus": _approximate(math.softplus, 60, precise.softplus),
    "gelu": _approximate(math.gelu, 31, precise.gelu),
    "gelu_tanh": _approximate(math.gelu_tanh, 23, precise.gelu_tanh),
    "silu": _approximate(math.silu, 19, precise.silu),
    "mish": _approximate(math.mish, 28, precise.mish),
    "hardsigmoid": _approximate(math.hardsigmoid, 4),
    "hardswish": _approximate(lambda x: x * math.hardsigmoid(x), 5),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "greater": _comparison(">"),
    "greater_equal": _comparison(">="),
    "and": Function(operator.and_, _BOOLS),
    "or": Function(operator.or_, _BOOLS),
    "not": Function(operator.invert, _BOOLS),
    "bitwise_and": Function(operator.and_, _INTEGERS),
    "bitwise_or": Function(operator.or_, _INTEGERS),
    "bitwise_xor": Function(operator.xor, _INTEGERS),
    "select": Function(Vec.select, _ALL),
    **{f"to_{goal.name.lower()}": Function(partial(cast, dtype=goal), _ALL, goal) for goal in _ALL},
    **{
        f"to_hosts_{goal.name.lower()}": Function(partial(cast_as_hosts_do, dtype=goal), gives=goal)
        for goal in _INTEGERS
    },
}


def _before_a_step(function: Function) -> Function:
    if function.in_float64 is None:
        return function
    emit = precise.rounded_once(function.in_float64)
    return replace(function, emit=emit, instructions=5 * function.instructions)


BEFORE_A_STEP = {name: f"exact_{name}" for name, f in FUNCTIONS.items() if f.bits is not Bits.EXACT}
"""The names of functions on the way to a floor, a comparison or the like. No rule matches these,
so the chain stays as it was written. docs/numerics.md has the contract."""
FUNCTIONS |= {exact: _before_a_step(FUNCTIONS[name]) for name, exact in BEFORE_A_STEP.items()}


@dataclass(frozen=True)
class Input:
    index: int


@dataclass(frozen=True)
class Literal:
    dtype: DType
    bits: bytes
    """Not a float, which would make -0.0 equal to 0.0 and NaN unequal to itself."""

    @staticmethod
    def of(value: float, dtype: DType) -> "Literal":
        return Literal(dtype, struct.pack("d" if dtype.is_float else "q", value))

    @property
    def value(self) -> float:
        return struct.unpack("d" if self.dtype.is_float else "q", self.bits)[0]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Apply:
    function: str
    arguments: tuple[int, ...]
    """Positions of earlier terms."""


Term = Input | Literal | Apply


@dataclass(frozen=True)
class Formula:
    """Terms in the order of evaluation; the last is the result. Flat, so any length will do."""

    terms: tuple[Term, ...]

    @property
    def instructions(self) -> int:
        return sum(FUNCTIONS[t.function].instructions for t in self.terms if isinstance(t, Apply))

    def dtype(self, inputs: Sequence[DType]) -> DType:
        return self._dtypes(inputs)[-1]

    def takes(self, inputs: Sequence[DType]) -> bool:
        """Whether each function has a form for the types that reach it."""
        dtypes = self._dtypes(inputs)
        calls = (term for term in self.terms if isinstance(term, Apply))
        return all(dtypes[call.arguments[-1]] in FUNCTIONS[call.function].takes for call in calls)

    def _dtypes(self, inputs: Sequence[DType]) -> list[DType]:
        dtypes: list[DType] = []
        for term in self.terms:
            if isinstance(term, Apply):
                dtypes.append(FUNCTIONS[term.function].gives or dtypes[term.arguments[-1]])
            else:
                dtypes.append(inputs[term.index] if isinstance(term, Input) else term.dtype)
        return dtypes

    def evaluate(self, code: Code, loads: Sequence[Callable[[int], Vec]]) -> list[Vec]:
        """For several vectors side by side. Each of `loads` fetches one's inputs by number."""
        values: list[list[Vec]] = []
        for term in self.terms:
            match term:
                case Input(index):
                    values.append([load(index) for load in loads])
                case Literal(dtype):
                    values.append([constant(code, term.value, dtype)] * len(loads))
                case Apply(function, arguments):
                    each = zip(*(values[a] for a in arguments), strict=True)
                    emit = FUNCTIONS[function].emit
                    values.append(code.interleaved(partial(emit, *inputs) for inputs in each))
        return values[-1]

    def evaluate_at(self, spots: Sequence[Spot], operands: Sequence[View]) -> list[Vec]:
        loads = [partial(lambda at, index: at.load(operands[index]), spot) for spot in spots]
        return self.evaluate(spots[0].code, loads)


IDENTITY = Formula((Input(0),))


class FormulaBuilder:
    """Methods return a term's position. A term that is added twice is evaluated once."""

    def __init__(self) -> None:
        self._positions: dict[Term, int] = {}

    def add(self, term: Term) -> int:
        return self._positions.setdefault(term, len(self._positions))

    def inline(self, formula: Formula, input_position: Callable[[int], int]) -> int:
        positions: list[int] = []
        for term in formula.terms:
            if isinstance(term, Input):
                positions.append(input_position(term.index))
            elif isinstance(term, Apply):
                arguments = tuple(positions[a] for a in term.arguments)
                positions.append(self.add(Apply(term.function, arguments)))
            else:
                positions.append(self.add(term))
        return positions[-1]

    def formula(self, result: int) -> Formula:
        terms: Sequence[Term] = list(self._positions)
        return Formula(tuple(terms[: result + 1]))
