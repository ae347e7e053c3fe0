"""The f32 kernels that ranking models are made of, and some whole programs."""

from functools import partial

import numpy as np

from pengdnn.ir.ops.sparse import sparse_matmul
from pengdnn.jit.dtypes import DType
from support import functions
from support.arrays import floats
from support.cases.case import (
    F32,
    I32,
    I64,
    ROWS,
    WIDTHS,
    B,
    Case,
    K,
    N,
    T,
    random_ids,
    weight_inputs,
)


def linear(k, n):
    weights = floats(k, n) / np.float32(max(k, 1) ** 0.5), floats(n)

    def build(b):
        x, (w, bias) = b.input("x", F32, (B, k)), weight_inputs(b, *weights)
        return [b.apply("relu", b.apply("add", b.matmul(x, w), bias))]

    requests = [(floats(m, k),) for m in ROWS]
    return Case(build, lambda x, w, bias: [np.maximum(x @ w + bias, 0)], requests, weights)


def run_time_matmul(transposed):
    """Both operands change, and all three sizes are symbols."""

    def build(b):
        x = b.input("a", F32, (K, B) if "a" in transposed else (B, K))
        w = b.input("b", F32, (N, K) if "b" in transposed else (K, N))
        x, w = (b.swap_last(v) if name in transposed else v for name, v in (("a", x), ("b", w)))
        return [b.apply("add", b.matmul(x, w), b.input("bias", F32, (N,)))]

    def turn(name, array):
        return np.ascontiguousarray(array.T) if name in transposed else array

    sizes = [(ROWS[i % len(ROWS)] + 1, 2 * i + 1, n) for i, n in enumerate(WIDTHS)]
    sizes += [(2, 0, 3), (0, 4, 3), (20, 300, 150), (3, 520, 128)]
    requests = [(turn("a", floats(m, k)), turn("b", floats(k, n)), floats(n)) for m, k, n in sizes]
    return Case(build, lambda a, b, c: [turn("a", a) @ turn("b", b) + c], requests, tolerance=2e-4)


def unary(names):
    special = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 89, -17, 2.5, 1e-20], np.float32)
    requests = [(3 * floats(n),) for n in (*WIDTHS, 0, 200)] + [(special,)]

    def build(b):
        x = b.input("x", F32, (N,))
        return [b.apply(name, x) for name in names]

    return Case(build, lambda x: [functions.UNARY[name](x) for name in names], requests, (), 2e-6)


def binary():
    table = functions.BINARY | functions.COMPARISONS

    def build(b):
        x, y = b.input("x", F32, (B, N)), b.input("y", F32, (N,))
        return [b.apply(name, x, y) for name in table]

    pairs = np.array([[np.nan, 1, 2, -np.inf, 0], [1, np.nan, 2, np.inf, 0]], np.float32)
    requests = [(floats(3, n), floats(n)) for n in WIDTHS] + [(pairs[:1], pairs[1])]
    return Case(build, lambda x, y: [f(x, y) for f in table.values()], requests)


def integers():
    def build(b):
        ids, flags = b.input("ids", I64, (B, 7)), b.input("flags", DType.BOOL, (B, 7))
        wrapped = b.apply("select", b.apply("less", ids, 0), b.apply("add", ids, 2**40), ids)
        both = b.apply("and", flags, b.apply("not", b.apply("equal", ids, 0)))
        small = b.cast(b.apply("mul", b.cast(ids, F32), 0.5), I32)
        return [wrapped, b.apply("floor_mod", ids, 7), both, small, b.reduce("any", both, 1)]

    def oracle(ids, flags):
        both = flags & (ids != 0)
        wrapped, small = np.where(ids < 0, ids + 2**40, ids), (ids * 0.5).astype(np.int32)
        return [wrapped, ids % 7, both, small, both.any(1, keepdims=True)]

    return Case(
        build, oracle, [(random_ids(40, m, 7) - 20, random_ids(5, 7, m).T.copy() > 3) for m in ROWS]
    )


def softmax_and_sums(width):
    """Over a contiguous axis and over a strided one, of a known or a run-time `width`."""

    def build(b):
        x = b.input("x", F32, (B, 3, width))
        reduced = [b.reduce(name, x, axis) for name in ("sum", "mean", "max") for axis in (1, 2)]
        return [b.softmax(x, 1), b.softmax(x, 2), *reduced]

    def oracle(x):
        reduced = [f(x, axis, keepdims=True) for f in (np.sum, np.mean, np.max) for axis in (1, 2)]
        return [functions.softmax(x, 1), functions.softmax(x, 2), *reduced]

    widths = [width] if isinstance(width, int) else [*WIDTHS, 150]
    return Case(build, oracle, [(5 * floats(m, 3, n),) for n in widths for m in (1, 4)], (), 1e-4)


def lookups():
    """Tables of every width, gathered straight into one concat."""
    tables = tuple(floats(50, n) for n in WIDTHS)

    def build(b):
        ids = [b.input("long", I64, (B,)), b.input("short", I32, (B,))]
        dense = b.input("dense", F32, (B, 3))
        rows = [b.gather(table, ids[i % 2]) for i, table in enumerate(weight_inputs(b, *tables))]
        return [b.concat([dense, *rows], 1)]

    def oracle(long, short, dense, *tables):
        return [np.hstack([dense, *(t[(long, short)[i % 2]] for i, t in enumerate(tables))])]

    requests = [(random_ids(50, m), random_ids(49, m, dtype=np.int32), floats(m, 3)) for m in ROWS]
    return Case(build, oracle, requests, tables, 0)


def sparse_product():
    weights = (floats(30, 37),)

    def build(b):
        where, values = b.input("where", I64, (N, 2)), b.input("values", F32, (N,))
        start = b.input("start", F32, (B, 37))
        return [
            b.apply(
                "add", start, sparse_matmul(b, where, values, (B, 30), *weight_inputs(b, *weights))
            )
        ]

    def oracle(where, values, start, w):
        dense = np.zeros((len(start), 30))
        np.add.at(dense, tuple(where.T), values)
        return [start + dense @ w]

    requests = [
        (random_ids([m, 30], n, 2), floats(n), floats(m, 37))
        for m, n in ((1, 0), (3, 9), (40, 300))
    ]
    return Case(build, oracle, requests, weights)


def deepfm():
    weights = (
        floats(90, 10),
        floats(63, 150) / 8,
        floats(150),
        floats(150, 21) / 12,
        floats(21, 1),
    )

    def build(b):
        ids, dense = b.input("ids", I64, (B, 6)), b.input("dense", F32, (B, 3))
        table, w1, b1, w2, w3 = weight_inputs(b, *weights)
        fields = b.gather(table, ids)
        squares = b.reduce("sum", b.apply("square", fields), 1)
        pairs = b.apply("sub", b.apply("square", b.reduce("sum", fields, 1)), squares)
        x = b.concat([b.reshape(fields, (B, 60)), dense], 1)
        x = b.apply("tanh", b.matmul(b.apply("gelu", b.apply("add", b.matmul(x, w1), b1)), w2))
        fm = b.reshape(b.reduce("mean", pairs, 2), (B, 1))
        return [b.apply("sigmoid", b.apply("add", b.matmul(x, w3), fm)), b.softmax(x, 1)]

    def oracle(ids, dense, table, w1, b1, w2, w3):
        fields = table[ids]
        fm = (fields.sum(1) ** 2 - (fields**2).sum(1)).mean(1, keepdims=True)
        x = np.hstack([fields.reshape(-1, 60), dense])
        x = np.tanh(functions.UNARY["gelu"](x @ w1 + b1) @ w2)
        return [functions.sigmoid(x @ w3 + fm), functions.softmax(x)]

    return Case(
        build, oracle, [(random_ids(90, m, 6), floats(m, 3)) for m in (*ROWS, 700)], weights
    )


def attention():
    """Two heads over a sequence of any length: batched products of operands that both change."""
    weights = tuple(floats(12, 12, seed=seed) / 3 for seed in range(3))

    def build(b):
        x = b.input("x", F32, (B, T, 12))
        heads = (b.reshape(b.matmul(x, w), (B, T, 2, 6)) for w in weight_inputs(b, *weights))
        q, k, v = (b.transpose(h, (2, 0, 1, 3)) for h in heads)
        mixed = b.matmul(b.softmax(b.matmul(q, b.swap_last(k)), 3), v)
        return [b.reshape(b.transpose(mixed, (1, 2, 0, 3)), (B, T, 12))]

    def oracle(x, *projections):
        q, k, v = ((x @ w).reshape(*x.shape[:2], 2, 6) for w in projections)
        scores = functions.softmax(np.einsum("bihd,bjhd->bhij", q, k))
        return [np.einsum("bhij,bjhd->bihd", scores, v).reshape(x.shape)]

    sizes = [(1, 1), (2, 5), (3, 17), (0, 4), (2, 0), (40, 33)]
    return Case(build, oracle, [(floats(m, t, 12),) for m, t in sizes], weights, 1e-4)


_NAMES = list(functions.UNARY)
CASES = {
    **{f"linear 37x{n}": partial(linear, 37, n) for n in (*WIDTHS, 2)},
    **{f"linear {k}x{n}": partial(linear, k, n) for k, n in ((0, 3), (1, 80), (2700, 150))},
    **{f"matmul transposing {t!r}": partial(run_time_matmul, t) for t in ("", "a", "b")},
    **{f"unary from {_NAMES[i]}": partial(unary, _NAMES[i : i + 8]) for i in (0, 8, 16)},
    **{f"softmax and sums of {n}": partial(softmax_and_sums, n) for n in (5, 16, 77, N)},
    **{
        case.__name__: case
        for case in (binary, integers, lookups, sparse_product, deepfm, attention)
    },
}
