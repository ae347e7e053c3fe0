"""Batches of products whose sizes are all known: attention over fields, and weights by field."""

from functools import partial

import numpy as np

from pengdnn.ir.composites.einsum import einsum
from support.arrays import floats
from support.cases.case import F32, B, Case, weight_inputs


def scores_and_mix(queries, keys, width):
    """A product by a transposed B, with a post-op, and then one by a plain B."""

    def build(b):
        q, k = b.input("q", F32, (B, queries, width)), b.input("k", F32, (B, keys, width))
        scores = b.apply("add", b.matmul(q, b.swap_last(k)), b.input("mask", F32, (B, 1, keys)))
        return [scores, b.matmul(scores, k)]

    def oracle(q, k, mask):
        scores = q @ k.swapaxes(1, 2) + mask
        return [scores, scores @ k]

    shapes = (queries, width), (keys, width), (1, keys)
    requests = [tuple(floats(m, *s, seed=i) for i, s in enumerate(shapes)) for m in (0, 1, 9)]
    return Case(build, oracle, requests, tolerance=2e-4)


def stacked_weights(depth, columns):
    """Each field has a matrix, which meets the batch as rows, as lone rows and as short blocks."""
    w, bias = floats(3, depth, columns) / depth**0.5, floats(3, columns)

    def build(b):
        x, blocks = b.input("x", F32, (B, 3, depth)), b.input("blocks", F32, (B, 3, 2, depth))
        matrices, shifts = weight_inputs(b, w, bias)
        layer = b.apply("add", einsum(b, "bfk,fkn->bfn", [x, matrices]), shifts)
        products = (b.matmul(a, matrices) for a in (b.insert_axis(x, 2), blocks))
        return [b.apply("relu", layer), *products]

    def oracle(x, blocks, w, bias):
        lone = x[:, :, None] @ w
        return [np.maximum(lone[:, :, 0] + bias, 0), lone, blocks @ w]

    requests = [(floats(m, 3, depth), floats(m, 3, 2, depth, seed=1)) for m in (0, 1, 9, 70)]
    return Case(build, oracle, requests, (w, bias))


CASES = {
    f"{queries} queries of {keys} keys": partial(scores_and_mix, queries, keys, width)
    for queries, keys, width in ((29, 19, 8), (13, 70, 3), (1, 23, 18))
} | {
    f"a stack of {depth}x{columns} weights": partial(stacked_weights, depth, columns)
    for depth, columns in ((19, 2), (1100, 21))
}
