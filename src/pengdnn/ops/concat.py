from collections.abc import Iterable

from pengdnn.ir import Builder, Graph
from pengdnn.ir.ops.columns import join_columns
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol, total
from pengdnn.ops import programs
from pengdnn.ops.arrays import EVERY_TYPE, Array, as_dense, axis_of, sizes
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import finished, merged

_MOST_ARRAYS = 128  # For one program, whose compile time grows faster than their number.


def concat(arrays: Iterable[object], axis: int = 0, *, out: Array | None = None) -> Array:
    """Joins arrays of one type along an axis, as `numpy.concatenate` does."""
    return run((_plan, axis), tuple(arrays), out)


def _plan(axis: int, *arrays: object) -> Call:
    if not arrays:
        raise ValueError("arrays is empty")
    first = as_dense(arrays[0], "arrays[0]", EVERY_TYPE)
    axis, dtype = axis_of(axis, first.ndim), DType.of(first.dtype)
    before, length, after = first.shape[:axis], first.shape[axis], first.shape[axis + 1 :]
    parts = {"arrays[0]": first}
    for number, array in enumerate(arrays[1:], 1):
        name = f"arrays[{number}]"
        parts[name] = as_dense(array, name, (dtype,))
        shape = parts[name].shape
        if len(shape) != first.ndim or shape[:axis] != before or shape[axis + 1 :] != after:
            raise ValueError(
                f"{name} has shape {shape}, which differs from {first.shape} "
                f"in more than axis {axis}"
            )
        length += shape[axis]
    while len(parts) > _MOST_ARRAYS:
        listed, starts = list(parts.values()), range(0, len(parts), _MOST_ARRAYS)
        parts = {f"arrays[{i}:]": concat(listed[i : i + _MOST_ARRAYS], axis) for i in starts}
    program = programs.executable(concat_graph, len(parts), dtype, first.ndim, axis)
    return Call(program, parts, (*before, length, *after), dtype)


def concat_graph(count: int, dtype: DType, rank: int, axis: int) -> Graph:
    build, before, after = Builder(), sizes("before", axis), sizes("after", rank - axis - 1)
    lengths = [symbol(f"length.{number}") for number in range(count)]
    parts = [
        merged(build, build.input(f"arrays[{number}]", dtype, (*before, length, *after)), [axis])
        for number, length in enumerate(lengths)
    ]
    return finished(build, join_columns(build, parts), dtype, (*before, total(lengths), *after))
