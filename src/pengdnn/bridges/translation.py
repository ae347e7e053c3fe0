"""What the translators of every bridge have in common."""

from collections.abc import Callable
from enum import Enum, auto
from typing import TypeVar

from pengdnn.graph import Unsupported

F = TypeVar("F")


class Role(Enum):
    HOST = auto()
    """The framework runs it."""
    FUSIBLE = auto()
    """It belongs to one region."""
    FREE = auto()
    """It costs nothing to run: sizes, constants, work on weights, and views. Every region that
    reads it has its own copy, and it stays in the graph if the host reads it."""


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
