"""Reads how a value was made, for composites and passes that look for a pattern."""

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.kernels.formula import Apply, Input, Literal

Argument = Value | float


def call_of(value: Argument) -> tuple[str, list[Argument]]:
    """If the value is one function: its name and arguments. Otherwise the name is empty."""
    if not isinstance(value, Value) or not isinstance(value.op, ir.Map):
        return "", []
    *terms, last = value.op.formula.terms
    if not isinstance(last, Apply) or any(isinstance(term, Apply) for term in terms):
        return "", []
    used = (terms[position] for position in last.arguments)
    return last.function, [
        value.operands[term.index] if isinstance(term, Input) else term.value  # type: ignore[union-attr]
        for term in used
    ]


def number_of(value: Argument) -> float | None:
    """What every element is, if that is known."""
    if not isinstance(value, Value):
        return value
    is_literal = isinstance(value.op, ir.Constant) and len(value.op.formula.terms) == 1
    term = value.op.formula.terms[0] if is_literal and isinstance(value.op, ir.Map) else None
    return term.value if isinstance(term, Literal) else None


def moves_unit_axes(value: Value) -> bool:
    """Whether it is a reshape that only adds or drops axes of size 1."""
    if not isinstance(value.op, ir.Reshape):
        return False
    return [n for n in value.shape if n != 1] == [n for n in value.operands[0].shape if n != 1]


def broadcast_source(build: Builder, value: Value) -> Value:
    """The smallest value of the same rank that is known to broadcast to this one."""
    if isinstance(value.op, ir.Expand):
        return broadcast_source(build, value.operands[0])
    if not moves_unit_axes(value):
        return value
    (x,) = value.operands
    small = broadcast_source(build, x)
    sizes = iter([own for own, full in zip(small.shape, x.shape, strict=True) if full != 1])
    return build.reshape(small, tuple(1 if size == 1 else next(sizes) for size in value.shape))
