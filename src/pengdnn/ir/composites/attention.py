"""Scaled dot-product attention, on values of shape (batch, heads, length, depth).

It is spelled out, as a model might. A pass then finds it.
"""

from math import inf

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.value import Value
from pengdnn.jit.dtypes import DType


def attention(
    build: Builder,
    queries: Value,
    keys: Value,
    values: Value,
    *,
    scale: float | None = None,
    bias: Value | None = None,
    hidden: Value | None = None,
    is_causal: bool = False,
) -> Value:
    """`bias` is added to the scores, and `hidden` flags the scores that do not count.

    A query gives zeros if its bias is -inf for every key that it may see, and NaN if all its keys
    are `hidden`. The default scale is 1 / sqrt(depth).
    """
    scores = _scores(build, queries, keys, scale)
    if hidden:
        scores = build.apply("select", hidden, -inf, scores)
    if is_causal:
        rows, columns = (build.iota(size, DType.I32) for size in scores.shape[-2:])
        is_later = build.apply("less", build.insert_axis(rows, 1), columns)
        scores = build.apply("select", is_later, -inf, scores)
    scores = build.apply("add", scores, bias) if bias else scores
    softmax = safe_softmax if bias else Builder.softmax
    return build.matmul(softmax(build, scores, scores.rank - 1), values)


def safe_softmax(build: Builder, x: Value, axis: int) -> Value:
    """A line that is all -inf gives zeros, where a plain softmax gives NaN."""
    is_hidden = build.apply("equal", build.reduce("max", x, axis), -inf)
    return build.apply("select", is_hidden, 0.0, build.softmax(x, axis))


def _scores(build: Builder, queries: Value, keys: Value, scale: float | None) -> Value:
    scores, depth = build.matmul(queries, build.swap_last(keys)), queries.shape[-1]
    if scale is None:
        if not isinstance(depth, int):
            raise Unsupported("a setting depends on the request")
        scale = depth**-0.5
    return build.apply("mul", scores, scale)
