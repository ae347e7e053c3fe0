"""What the translators of every bridge have in common."""

from collections.abc import Callable
from typing import TypeVar

from pengdnn.ir import Unsupported

F = TypeVar("F")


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
