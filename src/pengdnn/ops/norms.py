from math import isfinite
from numbers import Integral, Real
from typing import Any

from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.composites import norms as composites
from pengdnn.ir.ops import norms
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense, axis_of, result_type
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, finished, input_of, merged, outline


def layer_norm(
    x: object,
    scale: object = None,
    shift: object = None,
    eps: float = 1e-5,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """(x - mean) / sqrt(variance + eps) * scale + shift, along the last axis."""
    return run((_plan, "layer", -1, 1, eps, dtype), (x, scale, shift), out)


def rms_norm(
    x: object,
    scale: object = None,
    eps: float = 1e-5,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """x / sqrt(mean(x^2) + eps) * scale, along the last axis."""
    return run((_plan, "rms", -1, 1, eps, dtype), (x, scale), out)


def group_norm(
    x: object,
    groups: int,
    scale: object = None,
    shift: object = None,
    eps: float = 1e-5,
    *,
    axis: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Layer norm over all that each group of channels holds for one entry of the first axis.

    The channels are along `axis`. The scale and the shift have one entry for each.
    """
    return run((_plan, "group", axis, groups, eps, dtype), (x, scale, shift), out)


def batch_norm(
    x: object,
    mean: object,
    variance: object,
    scale: object = None,
    shift: object = None,
    eps: float = 1e-5,
    *,
    axis: int = 1,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """(x - mean) / sqrt(variance + eps) * scale + shift, for channels along `axis`."""
    return run((_plan, "batch", axis, 1, eps, dtype), (x, mean, variance, scale, shift), out)


def _plan(
    kind: str,
    axis: int,
    groups: int,
    eps: Any,
    dtype: DTypeLike | None,
    x: object,
    *vectors: object,
) -> Call:
    array = as_dense(x, "x")
    least_rank = 2 if kind == "group" else 1
    if array.ndim < least_rank:
        raise ValueError(f"x has shape {array.shape}, but needs a rank of at least {least_rank}")
    axis, result = axis_of(axis, array.ndim), result_type(dtype, DType.of(array.dtype))
    channels = array.shape[axis]
    if not isinstance(eps, Real) or not isfinite(eps) or float(eps) < 0:
        raise ValueError(f"eps must be a number that is not negative, not {eps!r}")
    if kind == "group" and axis == 0:
        raise ValueError("axis must not be the first, which is the batch")
    if not isinstance(groups, Integral) or groups < 1 or channels % groups:
        raise ValueError(f"groups must be a divisor of the {channels} channels, not {groups!r}")
    inputs, required = {"x": array}, ["mean", "variance"] if kind == "batch" else []
    for name, vector in zip([*required, "scale", "shift"], vectors, strict=False):
        if vector is not None or name in required:
            inputs[name] = as_dense(vector, name)
            if inputs[name].shape != (channels,):
                raise ValueError(f"{name} has shape {inputs[name].shape}, not {(channels,)}")
    types = tuple((name, DType.of(vector.dtype)) for name, vector in inputs.items())[1:]
    source = outline(array, None if kind == "batch" else axis)
    if kind == "group":  # Its sizes belong to the model, as a layer's do.
        source = source[0], tuple(channels if a == axis else None for a in range(array.ndim))
    options = kind, source, types, axis, int(groups), float(eps), result
    return Call(
        programs.executable(norm_graph, *options), inputs, array.shape, result, in_place=True
    )


def norm_graph(
    kind: str,
    x: Outline,
    vectors: tuple[tuple[str, DType], ...],
    axis: int,
    groups: int,
    eps: float,
    dtype: DType,
) -> Graph:
    build = Builder()
    source = input_of(build, "x", x)
    given = {name: build.input(name, each, (source.shape[axis],)) for name, each in vectors}
    scale, shift = given.get("scale"), given.get("shift")
    lines = merged(build, source, [axis] if axis == source.rank - 1 else [axis, axis + 1])
    result: Value
    match kind:
        case "layer":
            result = norms.layer_norm(build, lines, scale, shift, eps)
        case "rms":
            result = norms.rms_norm(build, lines, scale, eps)
        case "group":
            result = composites.group_norm(build, source, groups, scale, shift, eps, axis)
        case _:
            statistics = given["mean"], given["variance"]
            result = composites.batch_norm(build, lines, *statistics, scale, shift, eps)
    return finished(build, result, dtype, source.shape)
