"""The operators that mix each channel with others at the same place."""

from math import isfinite
from numbers import Real

from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.ir.composites.movement import shuffled
from pengdnn.ir.ops import norms
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import EVERY_TYPE, Array, as_dense, axis_of, result_type
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, finished, input_of, merged, outline
from pengdnn.ops.windows import integer


def shuffle(x: object, groups: int, axis: int = -1, *, out: Array | None = None) -> Array:
    """Cuts an axis into groups, and gives their first entries, then their second, and so on."""
    return run((_plan_shuffle, groups, axis), (x,), out)


def local_response_norm(
    x: object,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    *,
    axis: int = -1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """x / (bias + alpha * the mean of the squares of `size` neighbours along an axis) ** beta

    Past the axis's ends are zeros. An even size has one more neighbour before than after.
    """
    return run((_plan_norm, size, alpha, beta, bias, axis, dtype), (x,), out)


def _plan_shuffle(groups: int, axis: int, x: object) -> Call:
    array = as_dense(x, "x", EVERY_TYPE)
    axis, groups = axis_of(axis, array.ndim), integer(groups, "groups", 1)
    if array.shape[axis] % groups:
        raise ValueError(
            f"groups must be a divisor of the {array.shape[axis]} channels, not {groups}"
        )
    dtype = DType.of(array.dtype)
    # The count of channels belongs to the model, as a layer's does.
    source = dtype, tuple(size if a == axis else None for a, size in enumerate(array.shape))
    return Call(
        programs.executable(shuffle_graph, source, axis, groups), {"x": array}, array.shape, dtype
    )


def _plan_norm(
    size: int,
    alpha: object,
    beta: object,
    bias: object,
    axis: int,
    dtype: DTypeLike | None,
    x: object,
) -> Call:
    array = as_dense(x, "x")
    axis, result = axis_of(axis, array.ndim), result_type(dtype, DType.of(array.dtype))
    numbers = []
    for name, number in ("alpha", alpha), ("beta", beta), ("bias", bias):
        if not isinstance(number, Real) or not isfinite(number):
            raise ValueError(f"{name} must be a finite number, not {number!r}")
        numbers.append(float(number))
    options = outline(array, axis), axis, integer(size, "size", 1), *numbers, result
    return Call(programs.executable(lrn_graph, *options), {"x": array}, array.shape, result)


def shuffle_graph(x: Outline, axis: int, groups: int) -> Graph:
    build = Builder()
    source = input_of(build, "x", x)
    lines = merged(build, source, [axis] if axis == source.rank - 1 else [axis, axis + 1])
    return finished(build, shuffled(build, lines, 1, groups), source.dtype, source.shape)


def lrn_graph(
    x: Outline, axis: int, size: int, alpha: float, beta: float, bias: float, dtype: DType
) -> Graph:
    build = Builder()
    source = input_of(build, "x", x)
    lines = merged(build, source, [axis] if axis == source.rank - 1 else [axis, axis + 1])
    reach = size // 2, (size - 1) // 2
    y = norms.local_response_norm(build, lines, 1, reach, alpha / size, beta, bias)
    return finished(build, y, dtype, source.shape)
