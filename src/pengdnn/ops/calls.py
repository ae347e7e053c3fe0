"""Runs an operator, and remembers how, so that the next such call skips all checks in Python.

`run((plan, *options), arrays, out)` does what `plan(*options, *arrays)` says. An optional array is
None. `native/hosts/python/shortcuts.cc` says which calls count as alike.
"""

from dataclasses import dataclass
from operator import is_
from typing import Any

from pengdnn.jit.dtypes import DType
from pengdnn.native._runtime import Executable, Shortcuts
from pengdnn.ops.arrays import Array, run_into


@dataclass(frozen=True)
class Call:
    """A planned call. Its program is reused, so it must be right for any inputs that it accepts."""

    program: Executable
    inputs: dict[str, Array]
    shape: tuple[int, ...]
    dtype: DType
    in_place: bool = False
    """Whether `out` may be one of the inputs."""
    computed_as: tuple[int, ...] | None = None
    """The program's shape for the result, where that may differ."""


def _long_way(options: tuple[Any, ...], arrays: tuple[object, ...], out: Array | None) -> Array:
    plan, *settings = options
    call: Call = plan(*settings, *arrays)
    given = [array for array in arrays if array is not None]
    shape, computed_as = call.shape, call.computed_as or call.shape
    is_as_given = len(given) == len(call.inputs) and all(map(is_, call.inputs.values(), given))
    if is_as_given and shape == computed_as:
        _shortcuts.remember(options, arrays, call.program, call.in_place)
    return run_into(out, shape, call.program, call.inputs, computed_as, call.dtype, call.in_place)


_shortcuts = Shortcuts(_long_way)
run = _shortcuts.run
