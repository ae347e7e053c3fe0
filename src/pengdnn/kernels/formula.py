"""Elementwise expressions. One form serves alone, after a GEMM and before a reduction."""

import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pengdnn.jit import math, precise
from pengdnn.jit.code import Code
from pengdnn.jit.convert import cast, cast_as_hosts_do
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.vector import Vec, constant, size_vector
from pengdnn.kernels.activations import ACTIVATIONS
from pengdnn.kernels.function import FLOATS, INTEGERS, NUMBERS, Bits, Function, Growth
from pengdnn.kernels.kernel import Passed
from pengdnn.kernels.loops import Spot
from pengdnn.kernels.view import View

_BOOLS = (DType.BOOL,)
_SLOW = 40  # Instructions, as for an integer division.
_ALL = NUMBERS + _BOOLS + HALVES + BYTES


def _rounded(
    emit: Callable[..., Vec], takes: tuple[DType, ...] = FLOATS, instructions: int = 1
) -> Function:
    return Function(emit, takes, None, instructions, Bits.ROUNDED)


def _approximate(
    emit: Callable[..., Vec], instructions: int, in_float64: Callable[[Vec], Vec] | None = None
) -> Function:
    return Function(emit, FLOATS, None, instructions, Bits.APPROXIMATE, in_float64)


def _bounded(function: Function) -> Function:
    return replace(function, growth=Growth.BOUNDED)


def _modest(function: Function) -> Function:
    return replace(function, growth=Growth.MODEST)


def _comparison(symbol: str) -> Function:
    return Function(lambda a, b: a.compare(symbol, b), NUMBERS, DType.BOOL)


def _cast_to(goal: DType) -> Function:
    function = Function(partial(cast, dtype=goal), _ALL, goal)
    return _modest(function) if goal is DType.F32 else function


def _floor_divide(a: Vec, b: Vec) -> Vec:
    """A divisor of 0 gives 0, as in NumPy. The CPU never divides by 0 or -1, which can trap."""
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
    "add": _modest(_rounded(operator.add, NUMBERS)),
    "sub": _modest(_rounded(operator.sub, NUMBERS)),
    "mul": _modest(_rounded(operator.mul, NUMBERS)),
    "div": _rounded(operator.truediv, instructions=8),
    "floor_div": Function(_floor_divide, INTEGERS, instructions=40),
    "floor_mod": _rounded(_floor_mod, NUMBERS, instructions=60),
    "fma": _modest(_rounded(Vec.fma)),
    "pow": _approximate(math.power, 110),
    "sign": _bounded(Function(_sign, NUMBERS, instructions=4)),
    "neg": _modest(Function(operator.neg, NUMBERS)),
    "abs": _modest(Function(abs, NUMBERS)),
    "maximum": _modest(Function(Vec.maximum, NUMBERS)),
    "minimum": _modest(Function(Vec.minimum, NUMBERS)),
    "clip": Function(lambda x, low, high: x.maximum(low).minimum(high), NUMBERS, instructions=2),
    "square": _rounded(lambda x: x * x, NUMBERS),
    "sqrt": _rounded(lambda x: x.intrinsic("sqrt"), instructions=10),
    "rsqrt": _approximate(lambda x: 1.0 / x.intrinsic("sqrt"), 18),
    "floor": Function(lambda x: x.intrinsic("floor")),
    "ceil": Function(lambda x: x.intrinsic("ceil")),
    "round": Function(lambda x: x.intrinsic("roundeven")),
    "exp": _approximate(math.exp, 20, precise.exp),
    "expm1": _approximate(math.expm1, 36),
    "log": _approximate(math.log, 30, precise.log),
    "log1p": _approximate(math.log1p, 45),
    # log2 and log10 are often floored later, even outside the graph, so they are always precise.
    "log2": _approximate(precise.rounded_once(precise.log_to(2)), 80),
    "log10": _approximate(precise.rounded_once(precise.log_to(10)), 80),
    "sin": _bounded(_approximate(math.sine, 90)),
    "cos": _bounded(_approximate(partial(math.sine, phase=0.25), 90)),
    "erf": _bounded(_approximate(math.erf, 42)),
    "erfc": _bounded(_approximate(math.erfc, 30)),
    "prelu": _modest(_rounded(lambda x, slope: (x < 0.0).select(x * slope, x), instructions=3)),
    **ACTIVATIONS,
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "greater": _comparison(">"),
    "greater_equal": _comparison(">="),
    "and": Function(operator.and_, _BOOLS),
    "or": Function(operator.or_, _BOOLS),
    "not": Function(operator.invert, _BOOLS),
    "bitwise_and": Function(operator.and_, INTEGERS),
    "bitwise_or": Function(operator.or_, INTEGERS),
    "bitwise_xor": Function(operator.xor, INTEGERS),
    "select": _modest(Function(Vec.select, (*_ALL, DType.STRING))),
    "bits_as_f32": Function(lambda x: x.bits_as(DType.F32), (DType.I32,), DType.F32),
    **{f"to_{goal.name.lower()}": _cast_to(goal) for goal in _ALL},
    **{
        f"to_hosts_{goal.name.lower()}": Function(partial(cast_as_hosts_do, dtype=goal), gives=goal)
        for goal in INTEGERS
    },
}


def _before_a_step(function: Function) -> Function:
    function = replace(function, growth=Growth.UNKNOWN)  # So no rewrite relies on its size.
    if function.in_float64 is None:
        return function
    emit = precise.rounded_once(function.in_float64)
    return replace(function, emit=emit, instructions=5 * function.instructions)


BEFORE_A_STEP = {name: f"exact_{name}" for name, f in FUNCTIONS.items() if f.bits is not Bits.EXACT}
"""What a function is called on the way to a floor, a comparison or the like. No pass matches these
names, so such a chain stays as it was written. docs/numerics.md has the contract."""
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
class Parameter:
    """A literal that a kernel is given when it is called. Only the scheduler makes one."""

    dtype: DType
    bits: Passed

    @staticmethod
    def of(literal: Literal) -> "Parameter":
        with np.errstate(over="ignore"):
            number = np.array(literal.value, literal.dtype.numpy)
        return Parameter(literal.dtype, Passed(number.view(f"i{number.itemsize}").item()))

    def vector(self, code: Code) -> Vec:
        bits = size_vector(code, self.bits.size)
        return bits if self.dtype is DType.I64 else cast(bits, DType.I32).bits_as(self.dtype)


@dataclass(frozen=True)
class Apply:
    function: str
    arguments: tuple[int, ...]
    """Positions of earlier terms."""


Term = Input | Literal | Parameter | Apply


@dataclass(frozen=True)
class Formula:
    """Terms in the order of evaluation; the last is the result. Flat, so any length will do."""

    terms: tuple[Term, ...]

    @property
    def instructions(self) -> int:
        return sum(FUNCTIONS[t.function].instructions for t in self.terms if isinstance(t, Apply))

    @cached_property
    def outline(self) -> tuple[object, ...]:
        """Its terms without their numbers, but for those that make a slow function fast."""
        calls = (term for term in self.terms if isinstance(term, Apply))
        slow = (call for call in calls if FUNCTIONS[call.function].instructions >= _SLOW)
        kept = {position for call in slow for position in call.arguments}
        return tuple(
            t.dtype if isinstance(t, Literal) and t.dtype in NUMBERS and at not in kept else t
            for at, t in enumerate(self.terms)
        )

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
                case Parameter():
                    values.append([term.vector(code)] * len(loads))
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
