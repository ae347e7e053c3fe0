"""The accuracy that docs/numerics.md states, on arrays, and that it costs no row its own bits."""

import numpy as np
import pytest

import pengdnn
from pengdnn import ir
from pengdnn.ir import RectifiedMatMul
from pengdnn.ir.ops.moments import variance
from support import functions
from support.arrays import floats
from support.graphs import ROWS, each_run, traced

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


@pytest.mark.parametrize("shape, axis", [((2**21,), 0), ((99999, 5), 0), ((3, 40001, 4), 1)])
@pytest.mark.parametrize("value", [0.1, 1.7e9, 1e-30])
def test_a_long_sum_does_not_drift(shape, axis, value):
    x = np.full(shape, value, np.float32)
    assert functions.ulps(pengdnn.reduce("sum", x, axis), x.sum(axis, float)).max() <= 4


def test_a_whole_mean_over_axes_that_are_apart_is_whole():
    x = np.random.default_rng(0).integers(0, 99, (7, 200, 41))
    x[0, :, 0] -= x.sum((0, 2)) % (7 * 41)
    np.testing.assert_array_equal(pengdnn.reduce("mean", np.float32(x), (0, 2)), x.mean((0, 2)))


def test_a_whole_mean_of_a_bag_is_whole():
    table, lengths = np.arange(1, 21, dtype=np.float32)[None], np.arange(1, 130)
    offsets = np.cumsum([0, *lengths])
    means = pengdnn.embedding_bag(table, np.zeros(offsets[-1], np.int64), offsets, mode="mean")
    np.testing.assert_array_equal(means, table.repeat(len(lengths), 0))


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("value", [0.1, 19.99, 1.7e9])
def test_a_constant_group_gives_zeros(axis, value):
    assert not pengdnn.group_norm(np.full((2, 6, 41, 6), value, np.float32), 2, axis=axis).any()


def test_an_outlier_at_the_start_of_a_long_row_leaves_the_mean_alone():
    x = floats(4, 200_000)
    x[:, 0] = 1e6
    np.testing.assert_allclose(
        pengdnn.layer_norm(x), functions.layer_norm(np.float64(x)), 1e-6, 1e-8
    )


def test_a_long_product_has_the_same_bits_for_few_rows_and_for_many():
    x, w = floats(30, 5000), floats(5000, 300)
    whole = pengdnn.matmul(x, w)
    np.testing.assert_allclose(whole, np.float64(x) @ w, atol=2e-4)
    np.testing.assert_array_equal(pengdnn.matmul(x[:2], w), whole[:2])


def test_skipping_zeros_along_a_long_k_changes_no_bit():
    x, w = floats(ROWS, 2101) - 1, floats(2101, 128)
    graph, skipped = traced(lambda b, x, w: [b.matmul(b.apply("relu", x), w)], [x], [w])
    _, dense = traced(lambda b, x, w: [b.matmul(x, w)], [x.clip(0)], [w])
    assert each_run(graph, RectifiedMatMul)
    np.testing.assert_array_equal(skipped, dense)
    np.testing.assert_allclose(skipped, np.float64(x.clip(0)) @ w, atol=1e-4)


def test_a_long_sum_of_broadcast_factors_is_no_product():
    def pairs(b, x):
        return [b.reduce("sum", b.apply("mul", b.insert_axis(x, 1), b.insert_axis(x, 2)), 3)]

    x = np.full((ROWS, 4, 2000), 0.1, np.float32)
    graph, sums = traced(pairs, [x], [])
    assert not each_run(graph, ir.MatMul)
    assert functions.ulps(sums, 2000 * float(x.flat[0]) ** 2).max() <= 4


def test_a_short_constant_row_less_its_mean_is_zero():
    x = floats(ROWS, 300, 1).repeat(16, 2)
    _, centred = traced(lambda b, x: [b.apply("sub", x, b.reduce("mean", x, 2))], [x], [])
    assert not centred.any()


def test_a_row_that_is_measured_again_changes_no_other():
    def moments(b, x):
        return [variance(b, x, [1], 1), b.apply("sub", x, b.reduce("mean", x, 1))]

    x = floats(ROWS, 50) + 3
    _, alone = traced(moments, [x], [])
    x[0], x[1] = 1.7e9, x[1] * 1e-25
    _, beside = traced(moments, [x], [])
    for a, b in zip(alone, beside, strict=True):
        np.testing.assert_array_equal(a[2:], b[2:])
        assert not b[0].any()
