"""Norms, bags and the rarer elementwise functions, with the inputs that trip other libraries."""

from functools import partial

import numpy as np
from ml_dtypes import bfloat16

from pengdnn.graph.operations import norms
from pengdnn.graph.operations.bags import embedding_bag
from pengdnn.jit.dtypes import DType
from support import functions
from support.arrays import floats
from support.cases.case import F32, I32, I64, WIDTHS, B, Case, K, N, T, random_ids, weight_inputs
from support.cases.core import unary

inf, nan = np.inf, np.nan


def line_norms(width):
    """Along a contiguous axis and across one, with post-ops."""

    def build(b):
        x, scale = b.input("x", F32, (B, 3, width)), b.input("scale", F32, (width,))
        return [
            b.apply("relu", norms.layer_norm(b, x, scale, scale, 1e-5)),
            norms.rms_norm(b, x, scale, 1e-5),
            norms.log_softmax(b, x, 2),
            norms.layer_norm(b, x, None, None, b.input("eps", F32, (1,)), 1),
        ]

    def oracle(x, scale, eps):
        return [
            np.maximum(functions.layer_norm(x) * scale + scale, 0),
            functions.rms_norm(x) * scale,
            functions.log_softmax(x),
            functions.layer_norm(x, eps, 1),
        ]

    widths = [width] if isinstance(width, int) else [0, *WIDTHS, 150, 256, 300]
    eps = np.float32([0.01])
    requests = [(3 * floats(m, 3, n) + 1, floats(n), eps) for n in widths for m in (0, 1, 2, 30)]
    return Case(build, oracle, requests)


def extreme_lines():
    """No cancellation in a norm, and no overflow in a softmax, at any place in a line."""

    def build(b):
        x = b.input("x", F32, (B, N))
        return [
            b.softmax(x, 1),
            norms.log_softmax(b, x, 1),
            norms.layer_norm(b, x, None, None, 1e-5),
        ]

    lines = [
        [40000, 40001, 40002, 40003],
        [-1000] * 4,
        [0, -inf, 0, -inf],
        [-inf] * 4,
        [1, 2, nan, 3],
        [1, 2, 3, inf],
    ]
    requests = [(np.tile(np.array(lines, np.float32), count),) for count in (1, 5, 65)]
    oracles = functions.softmax, functions.log_softmax, functions.layer_norm
    return Case(build, lambda x: [f(x) for f in oracles], requests, (), 2e-6)


def channel_norms():
    vectors = floats(12), floats(12, seed=1), floats(12, seed=2), floats(12, seed=3) ** 2

    def build(b):
        x, (scale, shift, mean, variance) = (
            b.input("x", F32, (B, 12, T)),
            weight_inputs(b, *vectors),
        )
        return [
            norms.group_norm(b, x, 3, scale, shift, 1e-5),
            norms.group_norm(b, b.swap_last(x), 3, scale, shift, 1e-5, -1),
            norms.group_norm(b, b.reshape(b.slice(x, 2, 0, 1), (B, 12)), 2, scale, None, 1e-5),
            norms.batch_norm(b, x, mean, variance, scale, shift, 1e-3),
        ]

    def oracle(x, *vectors):
        scale, shift, mean, variance = (vector[:, None] for vector in vectors)
        grouped = functions.group_norm(x, 3) * scale + shift
        first = functions.group_norm(x[..., 0], 2) * vectors[0]
        batch = (x - mean) / np.sqrt(variance + 1e-3) * scale + shift
        return [grouped, grouped.swapaxes(1, 2), first, batch]

    return Case(
        build, oracle, [(floats(m, 12, t),) for m, t in ((1, 1), (3, 7), (20, 70))], vectors
    )


def bags(kind, width):
    table = floats(900, width)
    table = functions.quantize_rows(table) if kind == "int8" else table.astype(kind)

    def build(b):
        ids, offsets = b.input("ids", I64, (N,)), b.input("offsets", I32, (T,))
        weights, grid = b.input("weights", F32, (N,)), b.input("grid", I32, (B, K))
        (rows,) = weight_inputs(b, table)
        return [
            embedding_bag(b, rows, ids, offsets, "mean"),
            embedding_bag(b, rows, ids, offsets, "sqrtn", weights, bags=T),
            embedding_bag(b, rows, grid, None),
        ]

    def oracle(ids, offsets, weights, grid, table):
        rows = functions.dequantize_rows(table) if kind == "int8" else table.astype(float)
        return [
            functions.embedding_bag(rows, ids, offsets, "mean"),
            functions.embedding_bag(rows, ids, [*offsets, len(ids)], "sqrtn", weights),
            rows[grid].sum(1),
        ]

    def request(count, n):
        offsets = np.sort(random_ids(n + 1, count + 1, dtype=np.int32))
        return random_ids(900, n), offsets, floats(n), random_ids(900, count, n % 7, dtype=np.int32)

    sizes = (0, 0), (2, 0), (1, 1), (9, 12), (150, 700)
    return Case(build, oracle, [request(*size) for size in sizes], (table,))


def powers_and_remainders():
    def build(b):
        x, y = b.input("x", F32, (B, 1)), b.input("y", F32, (N,))
        return [b.apply("pow", x, y), b.apply("floor_mod", x, y), b.apply("clip", x, -1.5, y)]

    sizes = [0, 1e-30, 0.3, 0.5, 1, 2, 3, 7.5, 2**24 + 2, 3e38, inf]
    special = np.array([nan, *sizes, *np.negative(sizes)], np.float32)
    requests = [(special[:, None], special), (9 * floats(40, 1), 3 * floats(33))]
    oracles = np.power, np.mod, lambda x, y: np.clip(x, -1.5, y)
    return Case(build, lambda x, y: [f(x, y) for f in oracles], requests, (), 1e-6)


def integer_division(dtype):
    """No divisor traps."""

    def build(b):
        x, y = b.input("x", DType.of(dtype), (B, 1)), b.input("y", DType.of(dtype), (N,))
        return [b.apply("floor_div", x, y), b.apply("floor_mod", x, y)]

    limits = np.iinfo(dtype)
    numbers = np.array([limits.min, -7, -3, -2, -1, 0, 1, 2, 6, 7, limits.max], dtype)
    return Case(build, lambda x, y: [x // y, x % y], [(numbers[:, None], numbers)])


CASES = {
    "unary from hardswish": partial(unary, list(functions.UNARY)[24:]),
    **{f"norms of {n}": partial(line_norms, n) for n in (3, 16, 50, 260, N)},
    **{
        f"bags of {width} in {getattr(kind, '__name__', kind)}": partial(bags, kind, width)
        for kind, width in (
            (np.float32, 1),
            (np.float32, 141),
            (np.float16, 17),
            (bfloat16, 32),
            ("int8", 21),
        )
    },
    **{f"division of {t}": partial(integer_division, np.dtype(t)) for t in ("int32", "int64")},
    **{case.__name__: case for case in (extreme_lines, channel_norms, powers_and_remainders)},
}
