"""Runs an operator, and remembers how, so that the next such call skips all Python checks.

A program checks its own arguments: types, shapes, strides and `out`. Whatever it refuses takes the
long way again, which either converts the arrays or raises the error in the user's terms.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import is_
from typing import Any

from pengdnn.jit.dtypes import DType
from pengdnn.native._runtime import Executable
from pengdnn.ops.arrays import Array, run_into

_MOST_REMEMBERED = 2048
_remembered: dict[Hashable, Callable[..., Array]] = {}


@dataclass(frozen=True)
class Call:
    """Its program must be right for any inputs that it accepts, given the first one's shape."""

    program: Executable
    inputs: dict[str, Array]
    shape: tuple[int, ...]
    dtype: DType
    in_place: bool = True
    """Whether `out` may be one of the inputs."""


def run(
    plan: Callable[..., Call], options: tuple[Any, ...], arrays: tuple[Any, ...], out: Array | None
) -> Array:
    """Does what `plan(*options, *arrays)` says."""
    try:
        first = arrays[0]
        key = plan, options, first.shape, first.dtype, len(arrays)
        return _remembered[key](arrays, out)
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    call = plan(*options, *arrays)
    result = run_into(
        out, call.shape, call.program, call.inputs, call.shape, call.dtype, call.in_place
    )
    if len(call.inputs) == len(arrays) and all(map(is_, call.inputs.values(), arrays)):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = call.program.run
    return result
