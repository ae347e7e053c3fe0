"""Products of narrow types, and conversions."""

from functools import partial
from itertools import product

import numpy as np

from pengdnn.ir import MatMul
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from support.arrays import floats, random_array
from support.cases.case import F32, I32, I64, ROWS, WIDTHS, B, Case, K, N, weight_inputs

BF16, F16, I8, U8 = DType.BF16, DType.F16, DType.I8, DType.U8


def wide(array):
    return array.astype(np.int64 if array.dtype.kind in "iu" else float)


def name(*dtypes):
    return " by ".join(dtype.name.lower() for dtype in dtypes)


def narrow_weights(dtype, k, n):
    """f32 rows on narrow weights, with a scale for each column."""
    unit = np.float32((64 if dtype in BYTES else 1) * k**0.5)
    weights = random_array(dtype, k, n), floats(n) / unit

    def build(b):
        x, (w, scale) = b.input("x", F32, (B, k)), weight_inputs(b, *weights)
        return [b.apply("relu", b.apply("mul", b.matmul(x, b.cast(w, F32)), scale))]

    requests = [(floats(m, k),) for m in ROWS]
    return Case(build, lambda x, w, s: [np.maximum(x @ wide(w) * s, 0)], requests, weights)


def layer(a, b, k, n):
    """Bytes take their extreme values too, which a saturating instruction would get wrong."""
    weights, rows = random_array(b, k, n), [random_array(a, m, k) for m in ROWS]
    if a in BYTES:
        weights[:, 0], weights[:, -1] = -128, 127
        rows[-1][:2] = [[np.iinfo(a.numpy).min], [np.iinfo(a.numpy).max]]

    def build(g):
        return [g.matmul(g.input("x", a, (B, k)), *weight_inputs(g, weights))]

    return Case(build, lambda x, w: [wide(x) @ wide(w)], [(x,) for x in rows], (weights,), 2e-4)


def half_sums(k, n):
    """Small integers, whose sums f16 holds exactly for a run, though not for all of K."""
    rng = np.random.default_rng(k)
    weights, *rows = (
        rng.integers(0, 6, s).astype(np.float16) for s in ((k, n), *product(ROWS, [k]))
    )

    def build(g):
        x, (w,) = g.input("x", F16, (B, k)), weight_inputs(g, weights)
        return [g.apply("add", g.make(MatMul(half_sums="always"), x, w), 0.5)]

    return Case(build, lambda x, w: [x @ w + 0.5], [(x,) for x in rows], (weights,), 0)


def requantized(a, k, n):
    """With a result too narrow to carry sums from one K block to the next."""
    weights = random_array(I8, k, n), np.float32(2.0) ** -(np.arange(n, dtype=np.float32) % 5 + 10)

    def build(b):
        x, (w, scale) = b.input("x", a, (B, k)), weight_inputs(b, *weights)
        scaled = b.apply("mul", b.cast(b.matmul(x, w), F32), scale)
        return [b.cast(b.apply("round", scaled), I8)]

    def oracle(x, w, scale):
        return [np.clip(np.rint(wide(x) @ wide(w) * scale), -128, 127)]

    return Case(build, oracle, [(random_array(a, m, k),) for m in (1, 7, 20)], weights)


def run_time_product(a, b, transposed):
    """Both operands change, and all three sizes are symbols."""

    def build(g):
        x = g.input("a", a, (K, B) if transposed else (B, K))
        w = g.input("b", b, (N, K) if transposed else (K, N))
        return [g.matmul(*(g.swap_last(v) if transposed else v for v in (x, w)))]

    def turn(array):
        return np.ascontiguousarray(array.T) if transposed else array

    sizes = [(ROWS[i % len(ROWS)] + 1, 3 * i + 1, n) for i, n in enumerate(WIDTHS)]
    sizes += [(2, 0, 3), (0, 4, 3), (20, 300, 150), (3, 2101, 70), (2, 53, 270)]
    requests = [(turn(random_array(a, m, k)), turn(random_array(b, k, n))) for m, k, n in sizes]
    return Case(build, lambda x, w: [turn(wide(x)) @ turn(wide(w))], requests, tolerance=2e-3)


def batched_bytes():
    """With a B for each A, a post-op's operand, and a result wider than the sums."""

    def build(g):
        x, w = g.input("a", U8, (B, 7, 21)), g.input("b", I8, (B, 21, 11))
        return [g.apply("add", g.cast(g.matmul(x, w), I64), g.input("offsets", I64, (11,)))]

    offsets = np.arange(11) << 40
    requests = [(random_array(U8, m, 7, 21), random_array(I8, m, 21, 11), offsets) for m in (1, 30)]
    return Case(build, lambda x, w, offsets: [wide(x) @ wide(w) + offsets], requests)


def stacked_weights(a, b):
    weights = random_array(b, 3, 21, 19)

    def build(g):
        x, (w,) = g.input("x", a, (B, 3, 1, 21)), weight_inputs(g, weights)
        return [g.matmul(x, g.cast(w, F32) if a is F32 else w)]

    requests = [(random_array(a, m, 3, 1, 21),) for m in (1, 20)]
    return Case(build, lambda x, w: [wide(x) @ wide(w)], requests, (weights,), 2e-3)


def from_floats():
    """Every tie of both 16-bit types, its neighbours, and whatever does not fit."""
    upper = np.arange(2**16, dtype=np.uint32) << 16
    lower = np.array([0, 0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    every = (upper[:, None] | lower).view(np.float32).ravel()
    goals = (*HALVES, *BYTES, I32)

    def build(b):
        x = b.input("x", F32, (N,))
        return [b.cast(x, goal) for goal in goals]

    def convert(x, goal):
        if goal in HALVES:
            return x.astype(np.float32).astype(goal.numpy)
        limits = np.iinfo(goal.numpy)
        return np.clip(np.trunc(np.nan_to_num(x)), limits.min, limits.max)

    requests = [(every,), *((200 * floats(n),) for n in WIDTHS)]
    return Case(build, lambda x: [convert(x, goal) for goal in goals], requests, tolerance=0)


def to_floats():
    """Every value of every narrow type."""
    sources = (*HALVES, *BYTES)

    def build(b):
        return [b.cast(b.input(source.name, source, (N,)), F32) for source in sources]

    def request(bits):
        return tuple(bits.astype(f"u{s.itemsize}").view(s.numpy) for s in sources)

    requests = [request(np.arange(2**16)), *(request(np.arange(n) * 2001) for n in WIDTHS)]
    return Case(build, lambda *arrays: list(map(wide, arrays)), requests, tolerance=0)


_PAIRS = ((U8, I8), (I8, I8), (BF16, BF16), (F16, F16))
CASES = {
    **{
        f"{name(w)} weights {k}x{n}": partial(narrow_weights, w, k, n)
        for w, k, n in ((BF16, 1101, 83), (F16, 37, 83), (I8, 37, 83), (U8, 6, 9), (BF16, 37, 1))
    },
    **{
        f"{name(a, b)} {k}x{n}": partial(layer, a, b, k, n)
        for (a, b), k, n in zip(
            (*_PAIRS, (U8, I8), (I8, I8)),
            (4301, 37, 2101, 37, 37, 0),
            (83, 83, 33, 9, 2, 5),
            strict=True,
        )
    },
    "f16 sums 1101x21": partial(half_sums, 1101, 21),
    **{f"requantized {k}x21": partial(requantized, a, k, 21) for a, k in ((U8, 70), (I8, 9000))},
    **{
        f"{name(a, b)} at run time{', transposed' * turned}": partial(
            run_time_product, a, b, turned
        )
        for a, b, turned in ((U8, I8, False), (I8, I8, True), (BF16, BF16, True), (F32, F16, False))
    },
    **{
        f"a stack, {name(a, b)}": partial(stacked_weights, a, b)
        for a, b in ((F32, BF16), (U8, I8), (I8, I8))
    },
    **{case.__name__.replace("_", " "): case for case in (batched_bytes, from_floats, to_floats)},
}
