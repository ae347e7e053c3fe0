from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.ir.ops import norms
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense, axis_of, result_type
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, finished, input_of, merged, outline


def softmax(
    x: object, axis: int = -1, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """exp(x) / sum(exp(x)) along an axis. A line of nothing but -inf gives NaN."""
    return run((_plan, False, axis, dtype), (x,), out)


def log_softmax(
    x: object, axis: int = -1, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """x - log(sum(exp(x))) along an axis, which stays finite where softmax underflows."""
    return run((_plan, True, axis, dtype), (x,), out)


def _plan(is_log: bool, axis: int, dtype: DTypeLike | None, x: object) -> Call:
    array = as_dense(x, "x")
    axis, result = axis_of(axis, array.ndim), result_type(dtype, DType.of(array.dtype))
    program = programs.executable(softmax_graph, is_log, outline(array, axis), axis, result)
    return Call(program, {"x": array}, array.shape, result, in_place=True)


def softmax_graph(is_log: bool, x: Outline, axis: int, dtype: DType) -> Graph:
    build = Builder()
    source = input_of(build, "x", x)
    lines = merged(build, source, [axis] if axis == source.rank - 1 else [axis, axis + 1])
    if is_log:
        return finished(build, norms.log_softmax(build, lines, 1), dtype, source.shape)
    return finished(build, build.softmax(build.cast(lines, DType.F32), 1), dtype, source.shape)
