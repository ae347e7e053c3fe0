"""Batches of products whose sizes are all known, as in attention over a fixed set of fields."""

from functools import partial

from support.arrays import floats
from support.cases.case import F32, B, Case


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


CASES = {
    f"{queries} queries of {keys} keys": partial(scores_and_mix, queries, keys, width)
    for queries, keys, width in ((29, 19, 8), (13, 70, 3), (1, 23, 18))
}
