"""One op's results may be read by different stages, or not at all."""

import pytest

from pengdnn.ir.ops.moments import variance_and_mean
from support.arrays import assert_close, floats
from support.graphs import ROWS, traced

pytestmark = pytest.mark.usefixtures("our_kernel_runs")
X, W = floats(ROWS, 20), floats(ROWS + 1, 20)
VARIANCE, MEAN = X.var(1, keepdims=True), X.mean(1, keepdims=True)


def moments(build, x):
    return variance_and_mean(build, x, [1], 0)


@pytest.mark.parametrize("wanted", [0, 1])
def test_one_is_read(wanted):
    _, result = traced(lambda b, x: [moments(b, x)[wanted]], [X], [])
    assert_close(result, (VARIANCE, MEAN)[wanted])


@pytest.mark.parametrize("early", [0, 1])
def test_a_later_stage_reads_the_other(early):
    def function(b, x):
        results = moments(b, x)
        return [b.apply("mul", results[1 - early], b.reduce("max", results[early], 0))]

    expected = VARIANCE, MEAN
    assert_close(traced(function, [X], [])[1], expected[1 - early] * expected[early].max())


def test_of_weights():
    def function(b, x, w):
        return [b.matmul(b.apply("sub", *moments(b, w)), b.reduce("sum", x, 0))]

    expected = (W.var(1) - W.mean(1))[:, None] * X.sum(0)
    assert_close(traced(function, [X], [W])[1], expected)
