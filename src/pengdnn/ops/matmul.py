from collections.abc import Iterable
from math import prod

import numpy as np

from pengdnn.graph import Builder, Graph
from pengdnn.jit.size import symbol
from pengdnn.kernels.gemm import NarrowGemm
from pengdnn.ops import programs
from pengdnn.ops.arrays import (
    Floats,
    KnownStrides,
    as_floats,
    known_strides,
    run_into,
    sizes,
    strided_input,
)
from pengdnn.ops.post_ops import PostOp, apply_chain, parse_chain


def matmul(
    a: object,
    b: object,
    bias: object = None,
    post_ops: Iterable[PostOp] = (),
    *,
    out: Floats | None = None,
) -> Floats:
    """`post_ops(a @ b + bias)`, with NumPy's broadcasting throughout.

    Sizes and strides are taken at run time, so new shapes and transposed views cost no copy and
    no compile. For weights that stay the same, `Linear` is faster.
    """
    left, right, chain = as_floats(a, "a"), as_floats(b, "b"), parse_chain(bias, post_ops)
    if min(left.ndim, right.ndim) == 0 or left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise ValueError(f"a of shape {left.shape} cannot multiply b of shape {right.shape}")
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
        inputs["b"] = _stretch(right[(0,) * len(shared)], (right.shape[-2], full[-1]))
    for name, operand in chain.operands.items():
        stretched = _stretch(operand, shape)
        stretched = stretched if n else stretched[..., None]
        inputs[name] = stretched if m else stretched[..., None, :]

    columns = full[-1] if full[-1] in NarrowGemm.COLUMNS else None
    layouts = tuple(
        (name, array.ndim, known_strides(array, -2 if columns and name != "a" else -1))
        for name, array in inputs.items()
    )
    program = programs.executable(matmul_graph, layouts, columns, chain.functions)
    return run_into(out, shape, program, inputs, full)


def matmul_graph(
    layouts: tuple[tuple[str, int, KnownStrides], ...],
    columns: int | None,
    functions: tuple[str, ...],
) -> Graph:
    """`layouts` has each input's name, rank and known strides."""
    build = Builder()
    (_, rank, _), (_, b_rank, _), *_ = layouts
    batch, m, k, n = sizes("batch", rank - 2), symbol("m"), symbol("k"), columns or symbol("n")
    shapes = {"a": (*batch, m, k), "b": (*batch[: b_rank - 2], k, n)}
    a, b, *operands = (
        strided_input(build, name, shapes.get(name, (*batch, m, n)), known)
        for name, _, known in layouts
    )
    return build.graph(apply_chain(build, build.matmul(a, b), functions, iter(operands)))


def _broadcast(name: str, shape: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
    if other == shape[len(shape) - len(other) :]:
        return shape
    try:
        return np.broadcast_shapes(shape, other)
    except ValueError:
        raise ValueError(f"the sizes {other} of {name} do not broadcast with {shape}") from None


def _stretch(array: Floats, shape: tuple[int, ...]) -> Floats:
    return array if array.shape == shape else np.broadcast_to(array, shape)
