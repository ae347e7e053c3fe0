import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import pengdnn
from pengdnn.ops import programs
from pengdnn.ops.activations import elementwise_graph
from support import functions
from support.arrays import EDGES, LAYOUTS, assert_close, floats, laid_out, poisoned

pytestmark = pytest.mark.usefixtures("our_kernel_runs")
shapes = array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=35)
layouts, edges = st.sampled_from(LAYOUTS), st.sampled_from(EDGES)


@given(shapes, layouts, edges)
def test_sigmoid(shape, layout, edge):
    x, out = 5 * floats(*shape), laid_out(poisoned(shape, edge), layout, edge)
    assert pengdnn.sigmoid(laid_out(x, layout, edge), out=out) is out
    assert_close(out, functions.sigmoid(x.astype(float)), 1e-6)


@given(st.data(), shapes, layouts, edges)
def test_softmax(data, shape, layout, edge):
    x, axis = 5 * floats(*shape), data.draw(st.integers(-len(shape), len(shape) - 1))
    actual = pengdnn.softmax(laid_out(x, layout, edge), axis, out=poisoned(shape, edge))
    assert_close(actual, functions.softmax(x.astype(float), axis), 1e-6)


@given(st.data(), shapes, st.lists(st.integers(0, 40), min_size=1, max_size=5), layouts, edges)
def test_concat(data, shape, lengths, layout, edge):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [floats(*shape[:axis], n, *shape[axis + 1 :], seed=i) for i, n in enumerate(lengths)]
    expected = np.concatenate(parts, axis)
    given = [laid_out(part, layout, edge) for part in parts]
    actual = pengdnn.concat(given, axis - len(shape), out=poisoned(expected.shape, edge))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "ulps"),
    [("exp", 2), ("sigmoid", 4), ("tanh", 4), ("log", 4), ("log1p", 4), ("erf", 4), ("erfc", 12)],
)
def test_error_bound_over_all_magnitudes(name, ulps):
    x = np.arange(0, 2**32, 9973, dtype=np.uint32).view(np.float32)
    x = x[np.abs(x) >= np.finfo(np.float32).tiny]
    with np.errstate(all="ignore"):
        exact = functions.UNARY[name](x.astype(float))
    normal = (np.abs(exact) > np.finfo(np.float32).tiny) & (
        np.abs(exact) < np.finfo(np.float32).max
    )
    actual, exact = programs.executable(elementwise_graph, name).run((x,))[normal], exact[normal]
    assert (np.abs(actual - exact) / np.spacing(np.abs(exact).astype(np.float32))).max() <= ulps


def test_sigmoids_tails_keep_their_rank():
    actual = pengdnn.sigmoid(np.array([-17, -18, -20, 89, -np.inf, np.nan], np.float32))
    np.testing.assert_allclose(actual, [4.139938e-8, 1.522998e-8, 2.061154e-9, 1, 0, np.nan], 1e-6)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([-1000, -1000], [0.5, 0.5]),
        ([0, -np.inf, 0], [0.5, 0, 0.5]),
        ([-np.inf, -np.inf], [np.nan, np.nan]),
        ([1, np.nan, 2], [np.nan] * 3),
    ],
)
def test_softmax_extremes(x, expected):
    np.testing.assert_array_equal(pengdnn.softmax(np.array(x, np.float32)), expected)


def test_unaligned_and_dlpack_arrays():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = floats(3, 7)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for operator in pengdnn.sigmoid, pengdnn.Linear(floats(7, 4)):
        for odd in unaligned, Foreign(x):
            np.testing.assert_array_equal(operator(odd), operator(x))
