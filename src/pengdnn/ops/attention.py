from math import inf

import numpy as np

from pengdnn.ir import Builder, Graph
from pengdnn.ir.composites import attention as composite
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense, as_floats, sizes, strided_input
from pengdnn.ops.calls import Call, run


def attention(
    q: object,
    k: object,
    v: object,
    mask: object = None,
    causal: bool = False,
    *,
    out: Array | None = None,
) -> Array:
    """`softmax(q @ k.T / sqrt(depth) + mask) @ v`, on float32 arrays of [..., length, depth].

    `mask` broadcasts to [..., queries, keys]. A float mask is added to the scores, and a bool mask
    is true where a query may see a key. With `causal`, query i sees the keys up to i. A query that
    sees none gives zeros. Memory is linear in the lengths for depths up to 256.
    """
    return run((_plan, bool(causal)), (q, k, v, mask), out)


def _plan(is_causal: bool, q: object, k: object, v: object, mask: object) -> Call:
    inputs = {name: _rows(x, name) for name, x in (("q", q), ("k", k), ("v", v))}
    (*batch, queries, depth), (*_, keys, value_depth) = inputs["q"].shape, inputs["v"].shape
    if inputs["k"].shape != (*batch, keys, depth) or list(inputs["v"].shape[:-2]) != batch:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in inputs.items())
        raise ValueError(f"the shapes do not fit together: {shapes}")
    if not depth:
        raise ValueError("q and k have a depth of 0")
    masking, scores = None, (*batch, queries, keys)
    if mask is not None:
        inputs["mask"] = flags = as_dense(mask, "mask", (DType.F32, DType.BOOL))
        pairs = zip(flags.shape[::-1], scores[::-1], strict=False)
        if flags.ndim > len(scores) or any(own not in (1, full) for own, full in pairs):
            raise ValueError(f"mask of shape {flags.shape} does not broadcast to {scores}")
        masking = DType.of(flags.dtype), tuple(size == 1 for size in flags.shape)
    options = len(batch), depth, value_depth, masking, is_causal
    program = programs.executable(attention_graph, *options)
    return Call(program, inputs, (*batch, queries, value_depth), DType.F32)


def _rows(x: object, name: str) -> Array:
    array = as_floats(x, name)
    if array.ndim < 2:
        raise ValueError(f"{name} needs at least two axes, but has shape {array.shape}")
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)


def attention_graph(
    batch_axes: int,
    depth: int,
    value_depth: int,
    masking: tuple[DType, tuple[bool, ...]] | None,
    is_causal: bool,
) -> Graph:
    """`masking` has the mask's type, and whether each of its axes has size 1."""
    build, batch, queries, keys = Builder(), sizes("batch", batch_axes), symbol("m"), symbol("n")
    matrices = {"q": (queries, depth), "k": (keys, depth), "v": (keys, value_depth)}
    q, k, v = (strided_input(build, name, batch + x, (None, 1)) for name, x in matrices.items())
    bias = None
    if masking:
        dtype, ones = masking
        full = (*batch, queries, keys)[batch_axes + 2 - len(ones) :]
        shape = tuple(1 if is_one else size for size, is_one in zip(full, ones, strict=True))
        bias = build.input("mask", dtype, shape)
        if dtype is DType.BOOL:
            bias = build.apply("select", bias, build.constant(0.0), -inf)
    return build.graph(composite.attention(build, q, k, v, bias=bias, is_causal=is_causal))
