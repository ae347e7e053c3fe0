from collections.abc import Iterable
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pengdnn.graph import Builder, Graph
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.ops import programs
from pengdnn.ops.arrays import Floats, as_floats, run_into


def concat(arrays: Iterable[object], axis: int = 0, *, out: Floats | None = None) -> Floats:
    """Joins arrays along an axis, as `numpy.concatenate` does."""
    parts = {f"arrays[{i}]": as_floats(x, f"arrays[{i}]") for i, x in enumerate(arrays)}
    if not parts:
        raise ValueError("arrays is empty")
    first = parts["arrays[0]"].shape
    axis = normalize_axis_index(axis, len(first), "axis")
    before, after = first[:axis], first[axis + 1 :]
    rows, inner, length = prod(before), prod(after), 0
    for name, part in parts.items():
        shape = part.shape
        if len(shape) != len(first) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise ValueError(
                f"{name} has shape {shape}, which differs from {first} in more than axis {axis}"
            )
        length += shape[axis]
        parts[name] = np.ascontiguousarray(part).reshape(rows, shape[axis] * inner)
    program = programs.executable(concat_graph, len(parts))
    return run_into(out, (*before, length, *after), program, parts, (rows, length * inner))


def concat_graph(count: int) -> Graph:
    build, rows = Builder(), symbol("rows")
    parts = [build.input(f"arrays[{i}]", DType.F32, (rows, symbol(f"w{i}"))) for i in range(count)]
    return build.graph(build.concat(parts, 1))
