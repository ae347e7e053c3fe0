from collections.abc import Iterable
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.kernels.gemm import ThinGemm
from pengdnn.ops import programs
from pengdnn.ops.arrays import (
    Array,
    KnownStrides,
    as_typed,
    known_strides,
    sizes,
    strided_input,
)
from pengdnn.ops.calls import Call, run
from pengdnn.ops.post_ops import PostOp, parse_chain
from pengdnn.ops.quantization import OPERAND_TYPES, Side, Types, parse_types, stretched, type_of


def matmul(
    a: object,
    b: object,
    bias: object = None,
    post_ops: Iterable[PostOp] = (),
    *,
    dtype: DTypeLike | None = None,
    a_scale: object = None,
    a_zero_point: object = None,
    b_scale: object = None,
    b_zero_point: object = None,
    out_scale: object = None,
    out_zero_point: object = None,
    out: Array | None = None,
) -> Array:
    """`post_ops(a @ b + bias)`, with NumPy's broadcasting throughout.

    Sizes and strides are taken at run time, so new shapes and transposed views cost no copy and
    no compile. For weights that stay the same, `Linear` is faster.

    A float32, bfloat16 or float16 `a` takes a `b` of those types or of bytes, and sums in float32.
    An int8 or uint8 `a` takes an int8 `b`, and sums exactly in int32. Each operand stands for
    `(operand - zero_point) * scale`. Those of `a` may vary by row, and those of `b` by column.

    The result has the type of `a` unless `dtype` says otherwise. For bytes that is int32 where
    nothing but zero points is given, and else float32. An int8 or uint8 result is
    `round(y / out_scale) + out_zero_point`, clipped to its range.
    """
    steps = post_ops if isinstance(post_ops, str) else tuple(post_ops)
    quantization = a_scale, a_zero_point, b_scale, b_zero_point, out_scale, out_zero_point
    return run((_plan, steps, dtype, quantization), (a, b, bias), out)


def _plan(
    post_ops: Iterable[PostOp],
    dtype: DTypeLike | None,
    quantization: tuple[object, ...],
    a: object,
    b: object,
    bias: object,
) -> Call:
    a_scale, a_zero_point, b_scale, b_zero_point, out_scale, out_zero_point = quantization
    left, right = as_typed(a, "a", OPERAND_TYPES), as_typed(b, "b", OPERAND_TYPES)
    chain = parse_chain(bias, post_ops)
    if min(left.ndim, right.ndim) == 0 or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise ValueError(f"a of shape {left.shape} cannot multiply b of shape {right.shape}")
    types, sides = parse_types(
        Side("a", DType.of(left.dtype), a_scale, a_zero_point),
        Side("b", DType.of(right.dtype), b_scale, b_zero_point),
        left.shape[-1],
        chain,
        dtype,
        out_scale,
        out_zero_point,
    )
    m, n = left.shape[-2:-1], right.shape[-1:] if right.ndim > 1 else ()
    batch = _broadcast("b", left.shape[:-2], right.shape[:-2])
    shape = batch + m + n
    for name, operand in chain.operands.items():
        shape = _broadcast(name, shape, operand.shape)

    # From here on, a vector is a matrix with one row or column.
    own = len(m + n)
    full = (*shape[: len(shape) - own], shape[-own] if m else 1, shape[-1] if n else 1)
    left, right = left if m else left[None], right if n else right[:, None]
    inputs = {"a": _stretch(left, (*full[:-1], left.shape[-1]))}
    shared = right.shape[:-2] if prod(right.shape[:-2]) == 1 else None
    if shared is None:
        inputs["b"] = _stretch(right, (*full[:-2], right.shape[-2], full[-1]))
    else:
        matrix = right[(0,) * len(shared)] if shared else right
        inputs["b"] = _stretch(matrix, (right.shape[-2], full[-1]))
    for name, operand in chain.operands.items():
        if n and operand.shape == full[-1:] and operand.flags.c_contiguous:
            inputs[name] = operand  # As it is, so that the call can be remembered.
            continue
        whole = _stretch(operand, shape) if n else _stretch(operand, shape)[..., None]
        inputs[name] = whole if m else whole[..., None, :]
    by_row, by_column = (*full[:-1], 1), (*full[:-2], 1, full[-1])
    for side, goal in zip(sides, (by_row, by_column, by_column), strict=True):
        for name, array in side.items():
            inputs[name] = stretched(array, name, goal)

    columns = full[-1] if full[-1] in ThinGemm.COLUMNS else None
    layouts = tuple(
        (
            name,
            array.ndim,
            known_strides(np.atleast_2d(array), -2 if columns and name != "a" else -1),
        )
        for name, array in inputs.items()
    )
    program = programs.executable(matmul_graph, layouts, columns, chain.functions, types)
    return Call(program, inputs, shape, types.result, computed_as=full)


def matmul_graph(
    layouts: tuple[tuple[str, int, KnownStrides], ...],
    columns: int | None,
    functions: tuple[str, ...],
    types: Types,
) -> Graph:
    """`layouts` has each input's name, rank and known strides."""
    build = Builder()
    (_, rank, _), (_, b_rank, _), *_ = layouts
    batch, m, k, n = sizes("batch", rank - 2), symbol("m"), symbol("k"), columns or symbol("n")
    shapes = {"a": (*batch, m, k), "b": (*batch[: b_rank - 2], k, n)}
    for side, matrix in ("a", (m, 1)), ("b", (1, n)), ("out", (1, n)):
        shapes[f"{side}_scale"] = shapes[f"{side}_zero_point"] = (*batch, *matrix)
    dtypes = {"a": types.a, "b": types.b}
    given = {}
    for name, axes, known in layouts:
        dtype, shape = dtypes.get(name) or type_of(name), shapes.get(name, (*batch, m, n))
        if axes == 1:
            given[name] = build.input(name, dtype, (n,))
        else:
            given[name] = strided_input(build, name, shape, known, dtype)
    return build.graph(types.product(build, given.pop("a"), given.pop("b"), given, functions))


def _broadcast(name: str, shape: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    if other == shape[len(shape) - len(other) :]:
        return shape
    try:
        return np.broadcast_shapes(shape, other)
    except ValueError:
        raise ValueError(f"the sizes {other} of {name} do not broadcast with {shape}") from None


def _stretch(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)
