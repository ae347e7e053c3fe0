"""What the translators of every bridge have in common."""

from collections.abc import Callable, Container, Iterable
from enum import Enum, auto
from typing import TypeVar

from pengdnn import ir
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.ops.norms import Normalise
from pengdnn.kernels.formula import FUNCTIONS, Apply, Bits

F = TypeVar("F")
OTHER_BITS = "it leads to a floor, a comparison or the like, and our last bits could differ"


class Role(Enum):
    HOST = auto()
    """The framework runs it."""
    FUSIBLE = auto()
    """It belongs to one region."""
    FREE = auto()
    """It costs nothing to run: sizes, constants, work on weights, and views. Every region that
    reads it has its own copy, and it stays in the graph if the host reads it."""


def has_the_hosts_bits(results: Iterable[Value], operands: Container[Value]) -> bool:
    """Whether an op rounds at most once, which any host does the same way.

    With more roundings, a host may order or fuse them otherwise.
    """
    roundings = 0
    for value in ir.in_order(results, operands.__contains__):
        if value in operands or not value.dtype.is_float:
            continue
        if isinstance(value.op, ir.Softmax | Normalise):
            return False
        terms = value.op.formula.terms if isinstance(value.op, ir.Map) else ()
        bits = [FUNCTIONS[term.function].bits for term in terms if isinstance(term, Apply)]
        if Bits.APPROXIMATE in bits:
            return False
        roundings += bits.count(Bits.ROUNDED)
    return roundings < 2


def axis_in(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of range")
    return axis % rank


def registrar(table: dict[str, F]) -> Callable[..., Callable[[F], F]]:
    def register(*ops: str) -> Callable[[F], F]:
        def add(function: F) -> F:
            table.update(dict.fromkeys(ops, function))
            return function

        return add

    return register
