"""Skipping zeros must not show in any result."""

import numpy as np
import pytest

from pengdnn import ir
from pengdnn.ir import RectifiedMatMul
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.gemm import Blocking
from pengdnn.targets import host_target
from support.arrays import floats
from support.graphs import ROWS, each_run, traced

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


def after_relu(x, w):
    graph, result = traced(lambda b, x, w: [b.matmul(b.apply("relu", x), w)], [x], [w])
    assert each_run(graph, RectifiedMatMul)
    return result


def test_it_gives_the_very_bits_of_the_dense_product():
    x, w = floats(ROWS, 150) - 1, floats(150, 256)
    graph, dense = traced(lambda b, x, w: [b.matmul(x, w)], [np.maximum(x, 0)], [w])
    assert not each_run(graph, RectifiedMatMul)
    np.testing.assert_array_equal(after_relu(x, w), dense)


@pytest.mark.parametrize("weight", [np.nan, np.inf, -np.inf])
def test_zero_times_a_weight_that_is_not_finite_is_nan(weight):
    x, w = np.full((ROWS, 150), -1, np.float32), floats(150, 256)
    w[149, 70] = weight
    expected = np.zeros((ROWS, 256))
    expected[:, 70] = np.nan
    np.testing.assert_array_equal(after_relu(x, w), expected)


@pytest.mark.parametrize(("nonzeros", "skips"), [(20, True), (140, False)])
def test_it_skips_only_where_most_are_zeros(nonzeros, skips):
    """Told that they are finite, it never meets the NaN weights unless it takes the dense path."""
    x, w = floats(ROWS, 150), floats(150, 256)
    x[:, nonzeros:], w[-1] = 0, np.nan

    def layer(b, x, w):
        size = Blocking(host_target(), *w.shape).packed_size
        operands = x, b.make(ir.Packed(size), w), b.constant(1, DType.BOOL, (1, 1))
        return [b.make(RectifiedMatMul(256), *operands)]

    _, result = traced(layer, [x], [w])
    assert np.isfinite(result).all() == skips


def test_every_count_of_nonzeros_gives_the_dense_bits():
    rng, w = np.random.default_rng(0), floats(128, 256)
    x = np.zeros((130, 128), np.float32)
    for count in range(65):
        x[count, rng.permutation(64)[:count]] = 1 + rng.random(count)
    _, dense = traced(lambda b, x, w: [b.matmul(x, w)], [x], [w])
    np.testing.assert_array_equal(after_relu(x, w), dense)
    np.testing.assert_allclose(dense, np.float64(x) @ w, atol=1e-4)


@pytest.mark.parametrize("order", [1, -1])
def test_a_factor_on_either_side_keeps_the_zeros(order):
    def layer(b, x, factors, w):
        return [b.matmul(b.apply("mul", *(b.apply("relu", x), factors)[::order]), w)]

    x, factors, w = floats(ROWS, 150) - 1, floats(150), floats(150, 256)
    graph, result = traced(layer, [x], [factors, w])
    assert each_run(graph, RectifiedMatMul)
    np.testing.assert_allclose(result, np.float64(x.clip(0)) * factors @ w, atol=1e-4)
