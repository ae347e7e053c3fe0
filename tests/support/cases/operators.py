"""Norms, bags and the rarer elementwise functions, with the inputs that trip other libraries."""

from functools import partial
from itertools import cycle

import numpy as np
from ml_dtypes import bfloat16

from pengdnn.ir.composites.norms import batch_norm, group_norm
from pengdnn.ir.ops import norms
from pengdnn.ir.ops.bags import embedding_bag
from pengdnn.ir.ops.columns import join_columns
from pengdnn.jit.dtypes import DType
from support import functions
from support.arrays import floats, random_array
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

    widths = [width] if isinstance(width, int) else [0, *WIDTHS, 150, 384, 801]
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
    requests = [(np.tile(np.array(lines, np.float32), count),) for count in (1, 5, 700)]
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
            group_norm(b, x, 3, scale, shift, 1e-5),
            group_norm(b, b.swap_last(x), 3, scale, shift, 1e-5, -1),
            group_norm(b, b.reshape(b.slice(x, 2, 0, 1), (B, 12)), 2, scale, None, 1e-5),
            batch_norm(b, x, mean, variance, scale, shift, 1e-3),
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


def errors_in_ulps():
    """The program measures its own error, so that tiny results count as much as large ones."""
    names = "exp", "sigmoid", "tanh"
    tails = [-17, -18, -20, -87.3]
    x = np.float32([*tails, *np.linspace(-87, 87, 4001), *floats(3000), *np.logspace(-30, 0, 99)])
    exact = np.array([functions.UNARY[name](x.astype(float)) for name in names])
    mantissas, exponents = np.frexp(exact)

    def build(b):
        x = b.input("x", F32, (N,))
        scales, wanted = (b.input(name, F32, (len(names), N)) for name in ("scales", "wanted"))
        results = b.concat([b.insert_axis(b.apply(name, x), 0) for name in names], 0)
        return [b.apply("mul", b.apply("sub", b.apply("mul", results, scales), wanted), 2.0**23)]

    request = x, np.float32(2.0 ** (1 - exponents)), np.float32(2 * mantissas)
    return Case(
        build, lambda *_: [np.zeros(exact.shape)], [request], (), 3.5
    )  # And 0.5 of `wanted`.


def exact_results():
    table = np.float32([[1, 2], [3, 4], [5, 6]])

    def build(b):
        x, ends = b.input("x", F32, (B, 3)), b.input("ends", F32, (N,))
        ids, offsets = b.input("ids", I64, (2,)), b.input("offsets", I64, (3,))
        return [
            b.softmax(x, 1),
            b.apply("relu", ends),
            b.apply("sigmoid", b.apply("mul", ends, 89.0)),
            norms.layer_norm(b, b.input("level", F32, (1, T)), None, None, 1e-5),
            embedding_bag(b, *weight_inputs(b, table), ids, offsets, "mean"),
        ]

    def oracle(x, ends, ids, offsets, level, table):
        count = len(ends) // 5
        return [
            np.array([[0.5, 0, 0.5], [0.5, 0.5, 0], [nan] * 3]),
            np.tile([nan, 0, 0, 1, inf], count),
            np.tile([nan, 0, 0.5, 1, 1], count),
            np.zeros_like(level),
            np.array([[0, 0], [3, 4]]),
        ]

    x = np.float32([[0, -inf, 0], [-1000, -1000, -inf], [-inf] * 3])
    ends, bag = np.float32([nan, -inf, 0, 1, inf]), (np.array([0, 2]), np.array([0, 0, 2]))
    requests = [(x, np.tile(ends, n), *bag, np.full((1, 37 * n), 40000.1, "f")) for n in (1, 15)]
    return Case(build, oracle, requests, (table,), 0)


def long_and_integer_reductions():
    def build(b):
        x = b.input("x", F32, (B, N))
        whole = b.cast(b.apply("mul", x, 100.0), I32)
        return [b.reduce("mean", x, 0), b.reduce("mean", x, 1), b.reduce("max", whole, 1)]

    def oracle(x):
        whole = (np.float32(x) * 100).astype(np.int32)
        return [x.mean(0, keepdims=True), x.mean(1, keepdims=True), whole.max(1, keepdims=True)]

    return Case(build, oracle, [(floats(*shape) - 9,) for shape in ((3, 4099), (2049, 5), (2, 1))])


def joined(dtype):
    """Rows of every size in bytes up to and past the largest piece."""

    def build(b):
        parts = [b.input(f"x{i}", dtype, (B, width)) for i, width in enumerate((K, N, T))]
        return [join_columns(b, parts)]

    widths = [0, 2, *WIDTHS, 32, 63, 64, 65, 128, 255, 256, 257, 700]
    requests = [
        tuple(random_array(dtype, rows, n) for n in three)
        for rows, *three in zip(cycle((1, 40, 0, 9)), widths, widths[1:], widths[::-1])
    ]
    return Case(build, lambda *parts: [np.hstack(parts)], requests, (), 0)


CASES = {
    **{f"joined {dtype.name}": partial(joined, dtype) for dtype in (F32, DType.U8)},
    **{
        case.__name__: case for case in (errors_in_ulps, exact_results, long_and_integer_reductions)
    },
    "unary from hardswish": partial(unary, list(functions.UNARY)[24:]),
    **{f"norms of {n}": partial(line_norms, n) for n in (3, 16, 50, 770, N)},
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
