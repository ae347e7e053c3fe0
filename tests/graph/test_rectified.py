"""Skipping zeros must not show in any result."""

import numpy as np
import pytest

from pengdnn.graph.operations.rectified import RectifiedMatMul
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
