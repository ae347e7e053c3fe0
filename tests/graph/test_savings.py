"""Each rule must leave less work, and the answer that NumPy gives for the graph as written."""

from itertools import permutations

import numpy as np
import pytest

from pengdnn.graph import ir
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
        q = b.repeat(q, 1, 7)
        parts = q, k, b.apply(function, k, q), b.apply("mul", q, k)
        return [b.matmul(b.concat([parts[i] for i in order], 2), w)]

    graph, result = traced(layer, [q, k], [w])
    q = q.repeat(7, 1).astype(float)
    parts = q, k, k - q if function == "sub" else k + q, q * k
    assert_close(result, np.concatenate([parts[i] for i in order], 2) @ w)
    assert multiply_adds(graph) == ROWS * (12 + 7 * 24) * 10


@pytest.mark.parametrize("order", [1, -1])
def test_a_scale_after_a_layer_goes_into_its_weights(order):
    x, weights = floats(ROWS, 6), [floats(6, 11), floats(11), floats(11, seed=1)]

    def layer(b, x, w, bias, scale):
        biased = b.apply("add", *[b.matmul(x, w), bias][::order])
        return [b.apply("mul", *[biased, scale][::order])]

    graph, result = traced(layer, [x], weights)
    assert_close(result, (x.astype(float) @ weights[0] + weights[1]) * weights[2])
    (product,) = each_run(graph, ir.MatMul)
    assert product.op.formula.instructions == 1


def test_a_scale_stays_apart_from_a_product_that_is_also_read_unscaled():
    x, w, scale = floats(ROWS, 6), floats(6, 11), floats(11)

    def layer(b, x, w, scale):
        return [b.apply("mul", b.matmul(x, w), scale), b.matmul(x, w)]

    graph, (scaled, plain) = traced(layer, [x], [w, scale])
    assert_close(plain, x.astype(float) @ w)
    assert_close(scaled, x.astype(float) @ w * scale)
    assert multiply_adds(graph) == ROWS * 6 * 11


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
