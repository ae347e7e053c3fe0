"""Long sums and ill-conditioned moments, at tolerances that one chain of additions would miss."""

import numpy as np

from pengdnn.ir.composites.reductions import reduce_axes
from pengdnn.ir.ops.moments import variance
from pengdnn.ir.ops.totals import running_total
from support.arrays import floats
from support.cases.case import F32, B, Case, K, N, T, weight_inputs


def tenths(*shape):
    """Nearly equal terms, whose rounding errors do not cancel."""
    return np.float32(0.1) + floats(*shape) * np.float32(1e-7)


def long_sums():
    def build(b):
        x = b.input("x", F32, (B, N))
        return [b.reduce("sum", x, 0), b.reduce("mean", b.apply("square", x), 1)]

    spiked = tenths(700, 700)
    spiked[3, 5], spiked[600, 5], spiked[3, 9], spiked[9, 9] = np.inf, np.inf, np.inf, -np.inf
    requests = [(tenths(*shape),) for shape in ((30001, 3), (2, 150001), (513, 512))]
    return Case(
        build,
        lambda x: [x.sum(0, keepdims=True), (x * x).mean(1, keepdims=True)],
        [*((x * 100,) for (x,) in requests), (spiked,)],
        tolerance=1e-6,
    )


def exact_means():
    """Whole numbers whose mean is whole, and constant lines less their mean."""

    def build(b):
        x, level = b.input("x", F32, (B, 7, T)), b.input("level", F32, (B, 7, T))
        centred = (b.apply("sub", level, reduce_axes(b, "mean", level, a)) for a in ([2], [0, 1]))
        return [reduce_axes(b, "mean", x, [1, 2]), *centred]

    def request(rows, length, level):
        x = np.random.default_rng(length).integers(0, 99, (rows, 7, length))
        x[:, 0, 0] -= x.sum((1, 2)) % (7 * length)
        return np.float32(x), np.full(x.shape, level, np.float32)

    return Case(
        build,
        lambda x, level: [x.mean((1, 2), keepdims=True), 0 * level, 0 * level],
        [request(70, 3, 0.1), request(9, 41, 19.99), request(1, 64, 1.7e9), request(2, 999, 0.7)],
        tolerance=0,
    )


def deviations():
    """Each is divided by the size of its line's spread, so that the tolerance is relative."""
    offsets = np.array([0, 1.7e9, 1e4, 0, 0, 1, 3e38, 1.7e9, 0.1, 0, 1e-30])[:, None]
    sizes = np.array([1, 300, 1, 1e37, 1e-30, 1e-6, 0, 0, 0, 0, 1e-33])[:, None]

    def build(b):
        rows, columns = b.input("rows", F32, (B, N)), b.input("columns", F32, (N, B))
        unit = b.input("unit", F32, (B, 1))
        along, across = variance(b, rows, [1], 1, True), variance(b, columns, [0], 1, True)
        return [b.apply("div", each, unit) for each in (along, b.reshape(across, (B, 1)))]

    def request(length):
        x = np.float32(offsets + sizes * floats(len(sizes), length))
        return x, x.T.copy(), np.float32(np.where(sizes, sizes, 1e-30))

    return Case(
        build,
        lambda x, _, unit: [x.std(1, ddof=1, keepdims=True) / unit] * 2,
        [request(length) for length in (2, 7, 50, 3001)],
        tolerance=5e-7,
    )


def running_totals_in_double():
    def build(b):
        x = b.input("x", F32, (B, T))
        return [running_total(b, f, x, axis, True) for f in ("add", "mul") for axis in (0, 1)]

    def oracle(x):
        return [f(x, axis) for f in (np.cumsum, np.cumprod) for axis in (0, 1)]

    beyond = np.float32([[1e30, 1e30, 1e-30, 0], [3e38, 3e38, -3e38, 1]])
    requests = [(1 + floats(*shape) / 100,) for shape in ((1, 3000), (3000, 3), (37, 45), (0, 2))]
    return Case(build, oracle, [*requests, (beyond,)], tolerance=0)


def long_products():
    """Packed, unpacked and as dot products."""
    w = 10 * tenths(40001, 5)

    def build(b):
        x, y = b.input("x", F32, (B, len(w))), b.input("y", F32, (K, 3))
        column = b.reshape(b.input("column", F32, (K,)), (K, 1))
        dots = b.matmul(b.swap_last(column), column)
        return [b.matmul(x, *weight_inputs(b, w)), b.matmul(b.swap_last(y), y), dots]

    requests = [
        (tenths(rows, len(w)), tenths(k, 3), tenths(k)) for rows, k in ((1, 100003), (7, 2049))
    ]
    return Case(
        build,
        lambda x, y, column, w: [x @ w, y.T @ y, (column @ column).reshape(1, 1)],
        requests,
        (w,),
        tolerance=2e-5,
    )


CASES = {
    case.__name__: case
    for case in (long_sums, exact_means, deviations, running_totals_in_double, long_products)
}
