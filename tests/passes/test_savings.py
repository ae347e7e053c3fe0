"""Each rule must leave less work, and the answer that NumPy gives for the graph as written."""

from itertools import permutations

import numpy as np
import pytest

from pengdnn import ir
from pengdnn.jit.dtypes import DType
from support.arrays import assert_close, floats
from support.graphs import ROWS, B, each_run, multiply_adds, traced

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


@pytest.mark.parametrize("order", [1, -1])
def test_the_users_half_of_a_layer_is_computed_once(order):
    user, items, w = floats(1, 21), floats(ROWS, 5), floats(26, 19)

    def layer(b, user, items, w):
        tiled = b.apply("tanh", b.repeat(user, 0, B))
        return [b.matmul(b.concat([tiled, items][::order], 1), w)]

    graph, result = traced(layer, [user, items], [w])
    assert_close(result, np.hstack([np.tanh(user).repeat(ROWS, 0), items][::order]) @ w)
    assert multiply_adds(graph) == (21 + ROWS * 5) * 19


@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
@pytest.mark.parametrize("function", ["sub", "add"])
def test_a_difference_folds_into_the_weights_of_its_operands(function, order):
    q, k, w = floats(ROWS, 1, 12), floats(ROWS, 7, 12), floats(48, 10)

    def layer(b, q, k, w):
        q, k = b.repeat(b.apply("tanh", q), 1, 7), b.apply("tanh", k)
        parts = q, k, b.apply(function, k, q), b.apply("mul", q, k)
        return [b.matmul(b.concat([parts[i] for i in order], 2), w)]

    graph, result = traced(layer, [q, k], [w])
    q, k = np.tanh(q.repeat(7, 1).astype(float)), np.tanh(k)
    parts = q, k, k - q if function == "sub" else k + q, q * k
    assert_close(result, np.concatenate([parts[i] for i in order], 2) @ w)
    assert multiply_adds(graph) == ROWS * (12 + 7 * 24) * 10


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 0, 1), (1, 3)])
def test_a_sequences_shared_factor_goes_into_its_weights(order):
    q, k, w = floats(ROWS, 1, 12), floats(ROWS, 20, 12), floats(12 * len(order), 72)

    def layer(b, q, k, w):
        q, k = b.repeat(b.apply("tanh", q), 1, 20), b.apply("tanh", k)
        parts = q, k, b.apply("sub", q, k), b.apply("mul", *(q, k)[:: 1 if order[0] else -1])
        return [b.matmul(b.concat([parts[i] for i in order], 2), w)]

    graph, result = traced(layer, [q, k], [w])
    q, k = np.tanh(q.repeat(20, 1).astype(float)), np.tanh(k)
    assert_close(result, np.concatenate([(q, k, q - k, q * k)[i] for i in order], 2) @ w)
    assert multiply_adds(graph) == ROWS * (20 + (0 in order)) * 12 * 72


def test_a_large_shared_factor_does_not_overflow_the_weights():
    q, k, w = floats(ROWS, 1, 4) * np.float32(1e36), floats(ROWS, 20, 4), floats(8, 10) * 1e4
    k *= np.float32(1e-30)

    def layer(b, q, k, w):
        return [b.matmul(b.concat([k, b.apply("mul", b.repeat(q, 1, 20), k)], 2), w)]

    _, result = traced(layer, [q, k], [w])
    assert_close(result / 1e10, np.concatenate([k, q * k], 2).astype(float) @ w / 1e10)


@pytest.mark.parametrize(
    "source",
    [
        lambda b, x: x,
        lambda b, x: b.apply("relu", x),
        lambda b, x: b.apply("mul", b.apply("tanh", b.apply("mul", x, 1e-7)), 1e7),
        lambda b, x: b.cast(b.cast(x, DType.I32), DType.F32),
    ],
)
def test_the_difference_of_large_values_is_not_lost(source):
    early = np.float32(1e7 - np.arange(ROWS * 4).reshape(ROWS, 4))
    w = floats(12, 10) * np.float32([1e-7] * 8 + [1] * 4)[:, None]

    def layer(b, q, k, w):
        q, k = source(b, q), source(b, k)
        joined = b.concat([q, k, b.apply("sub", q, k)], 1)
        return [b.matmul(joined, w), b.concat([q, k], 1)]

    _, (result, parts) = traced(layer, [early + 3, early], [w])
    q, k = np.split(parts.astype(float), 2, 1)
    assert_close(result, np.hstack([q, k, q - k]) @ w)


def test_a_scale_after_a_layer_meets_the_finished_sum():
    """Folded into the weights, infinity would give NaN, and 0.1 would round each large term."""
    x = np.float32([[1e7 + row, 1e7 - 1] for row in range(ROWS)])
    w, scale = np.float32([[1, 1, 1], [-1, -1, -1]]), np.float32([0.1, np.inf, 1e-3])
    _, result = traced(lambda b, x, w, s: [b.apply("mul", b.matmul(x, w), s)], [x], [w, scale])
    np.testing.assert_array_equal(result, (x @ w) * scale)


def test_a_sum_after_a_concat_needs_no_concat():
    parts = [floats(ROWS, 1, 5, seed=seed) for seed in range(3)]
    graph, result = traced(lambda b, *parts: [b.reduce("sum", b.concat(parts, 1), 1)], parts, [])
    assert_close(result, sum(parts))
    assert not each_run(graph, ir.Concat)


def test_narrow_products_of_one_input_become_one():
    x, weights = floats(ROWS, 14), [floats(14, n) for n in (4, 5, 7)]
    graph, results = traced(lambda b, x, *ws: [b.matmul(x, w) for w in ws], [x], weights)
    for result, w in zip(results, weights, strict=True):
        assert_close(result, x.astype(float) @ w)
    assert len(each_run(graph, ir.MatMul)) == 1


@pytest.mark.parametrize(("classes", "multiplied"), [(40, 5), (8, 13)])
def test_a_wide_one_hot_code_is_looked_up(classes, multiplied):
    x, w = floats(ROWS, 5), floats(5 + classes, 11)
    ids = np.float32([-1, 0, 1, 7, 8, 39, 40, 1e6, -1e6])[:, None]

    def layer(b, x, ids, w):
        is_hot = b.apply("equal", b.cast(ids, DType.I64), b.iota(classes, DType.I64))
        code = b.apply("select", is_hot, b.constant(1), 0.0)
        return [b.matmul(b.concat([x, code], 1), w)]

    graph, result = traced(layer, [x, ids], [w])
    assert_close(result, np.concatenate([x, ids == np.arange(classes)], 1).astype(float) @ w)
    assert multiply_adds(graph) == ROWS * multiplied * 11
