"""What the compiler knows about one elementwise function."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from pengdnn.jit.dtypes import DType
from pengdnn.jit.vector import Vec

FLOATS = (DType.F32,)
INTEGERS = (DType.I32, DType.I64)
NUMBERS = FLOATS + INTEGERS


class Bits(Enum):
    EXACT = auto()
    ROUNDED = auto()
    """The nearest float to the true result, which IEEE 754 makes the same everywhere."""
    APPROXIMATE = auto()
    """Its last bits are those of our formula, and a host's may differ."""


class Growth(Enum):
    """How large a result can get. Rewrites that could overflow or cancel ask this first."""

    BOUNDED = auto()
    """It is small for any operands."""
    MODEST = auto()
    """It is never much larger than its operands."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class Function:
    emit: Callable[..., Vec]
    takes: tuple[DType, ...] = FLOATS
    """The types that its last argument may have."""
    gives: DType | None = None
    """The result's type, where that is not its last argument's."""
    instructions: int = 1
    """Its cost for one vector, by which loops are unrolled and work is split."""
    bits: Bits = Bits.EXACT
    """How close its result is on floats."""
    in_float64: Callable[[Vec], Vec] | None = None
    """The same function on float64 lanes. Before a step it is used, and rounded once."""
    growth: Growth = Growth.UNKNOWN
