"""`Linear` and `matmul` against float64, over generated shapes and strides, between guard pages."""

from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import pengdnn
from pengdnn.ops.post_ops import Activation
from support import functions
from support.arrays import EDGES, LAYOUTS, assert_close, floats, guarded, laid_out, poisoned
from support.effort import examples

pytestmark = pytest.mark.usefixtures("our_kernel_runs")
sizes = st.one_of(st.integers(0, 20), st.integers(21, 140))
layouts, edges, threads = (
    st.sampled_from(LAYOUTS),
    st.sampled_from(EDGES),
    st.sampled_from([1, 2, 7]),
)
ACTIVATIONS = get_args(Activation)
WITH_OPERAND = {"bias": "add", "scale": "mul", "leaky_relu": "prelu"} | {
    name: name for name in ("add", "sub", "mul", "prelu")
}


def f32(values):
    return np.array(values, np.float32)


def reference(product, post_ops):
    for post_op in post_ops:
        if isinstance(post_op, str):
            product = functions.UNARY[post_op](product)
        else:
            product = functions.BINARY[WITH_OPERAND[post_op[0]]](product, post_op[1])
    return product


@st.composite
def chains(draw, shapes):
    operand = st.one_of(
        st.floats(-2, 2, width=32), st.sampled_from(shapes).map(lambda s: floats(*s))
    )
    post_op = st.sampled_from(ACTIVATIONS) | st.tuples(st.sampled_from(list(WITH_OPERAND)), operand)
    return draw(st.lists(post_op, max_size=3))


@settings(max_examples=examples(50))
@given(st.data(), sizes, sizes, layouts, edges, threads)
def test_linear(data, k, n, layout, edge, threads):
    pengdnn.set_num_threads(threads)
    weights, bias = floats(k, n) / 8, data.draw(st.sampled_from([None, floats(n)]))
    post_ops = data.draw(chains([(), (n,), (1, n)]))
    layer = pengdnn.Linear(laid_out(weights, layout, edge), bias, post_ops)
    for m in data.draw(st.lists(sizes, min_size=4, max_size=4)):
        x, out = floats(m, k), poisoned((m, n), edge)
        expected = reference(x.astype(float) @ weights + (0 if bias is None else bias), post_ops)
        assert layer(guarded(x, edge), out) is out
        assert_close(out, expected, 1e-4)
        np.testing.assert_array_equal(layer(laid_out(x, layout, edge)), out)


@settings(max_examples=examples(400))
@given(sizes, st.one_of(sizes, st.just(600)), sizes, layouts, layouts, edges, threads)
def test_matmul_strides(m, k, n, a_layout, b_layout, edge, threads):
    pengdnn.set_num_threads(threads)
    a, b, out = floats(m, k), floats(k, n) / 8, poisoned((m, n), edge)
    pengdnn.matmul(laid_out(a, a_layout, edge), laid_out(b, b_layout, edge), out=out)
    assert_close(out, a.astype(float) @ b, 1e-4)


@settings(max_examples=examples(30))
@given(
    st.data(),
    mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=9),
    edges,
)
def test_matmul_broadcasts_as_numpy_does(data, shapes, edge):
    a, b = (floats(*shape, seed=seed) for seed, shape in enumerate(shapes.input_shapes))
    shape = shapes.result_shape
    post_ops = data.draw(chains([shape, shape[-1:], (*shape[:-1], 1)[: len(shape)]]))
    actual = pengdnn.matmul(guarded(a, edge), guarded(b, edge), post_ops=post_ops)
    assert_close(actual, reference(a.astype(float) @ b, post_ops), 1e-4)


def test_a_chain_of_any_length():
    x, weights = floats(9, 5), floats(5, 3)
    post_ops = [("scale", 0.9), ("add", floats(3)), "relu6"] * 40
    assert_close(
        pengdnn.Linear(weights, None, post_ops)(x), reference(x.astype(float) @ weights, post_ops)
    )


def test_an_addend_is_not_taken_for_a_bias():
    x, identity, by_row = f32([[1, 2], [3, 4]]), np.eye(2, dtype=np.float32), f32([[10], [20]])
    assert pengdnn.matmul(x, identity, by_row).tolist() == [[11, 12], [23, 24]]
    assert pengdnn.Linear(identity, by_row)(x).tolist() == [[11, 12], [23, 24]]
    assert pengdnn.matmul(x, identity, f32([[[10, 20]]])).tolist() == [[[11, 22], [13, 24]]]
    assert pengdnn.matmul(x.T, identity, f32([[10, 20]])).tolist() == [[11, 23], [12, 24]]


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_output_is_not_read_before_it_is_written(threads):
    pengdnn.set_num_threads(threads)
    x = np.ones((5000, 2), np.float32)
    assert (pengdnn.matmul(x.T, x, out=poisoned((2, 2), "end")) == 5000).all()


def test_empty_sizes():
    no_depth = np.ones((2, 0), np.float32), np.ones((0, 3), np.float32), f32([1, -2, 3]), ["relu"]
    assert pengdnn.matmul(*no_depth).tolist() == [[1, 0, 3]] * 2
    assert pengdnn.Linear(*no_depth[1:])(no_depth[0]).tolist() == [[1, 0, 3]] * 2
    assert pengdnn.matmul(floats(0, 4), floats(4, 3)).shape == (0, 3)


def test_offsets_beyond_32_bits():
    rows = np.zeros((3, 2**29), np.float32)[:, :20]  # Mapped lazily.
    rows[...] = np.arange(60).reshape(3, 20)
    np.testing.assert_array_equal(pengdnn.matmul(rows, rows.T), rows @ rows.T)
    np.testing.assert_array_equal(pengdnn.matmul(rows.T, rows), rows.T @ rows)


@pytest.mark.parametrize("repeats", [1, 16])
def test_relu_keeps_nan(repeats):
    bias, expected = (
        np.tile(f32(v), repeats) for v in ([np.nan, -1, 0, 1, np.inf], [np.nan, 0, 0, 1, np.inf])
    )
    layer = pengdnn.Linear(np.zeros((1, len(bias)), np.float32), bias, ["relu"])
    np.testing.assert_array_equal(layer(np.ones((7, 1), np.float32)), np.tile(expected, (7, 1)))


@pytest.mark.parametrize("n", [1, 2, 200])
def test_a_row_is_bit_identical_in_any_batch_on_any_threads(n):
    x, weights = floats(300, 1500), floats(1500, n)
    for product in pengdnn.Linear(weights), lambda rows: pengdnn.matmul(rows, weights):
        pengdnn.set_num_threads(1)
        whole = product(x)
        for threads, count in (1, 1), (2, 1), (2, 3), (3, 11), (7, 300):
            pengdnn.set_num_threads(threads)
            np.testing.assert_array_equal(product(x[-count:]), whole[-count:])


def test_denormals_count_as_zero_and_the_callers_mode_is_restored():
    tiny = np.full((8, 8), 1e-42, np.float32)
    assert not pengdnn.Linear(tiny)(np.full((2, 8), 1e30, np.float32)).any()
    assert (tiny * np.float32(2) > tiny).all()


def test_linear_keeps_its_own_copy():
    weights, bias, x = floats(6, 1), floats(1), floats(2, 3, 6)
    layer, expected = pengdnn.Linear(weights, bias), x.astype(float) @ weights + bias
    weights[...] = bias[...] = 0
    assert_close(layer(x), expected)
    assert_close(layer(x=x[0, 0], out=None), expected[0, 0])


def test_a_repeated_matmul_skips_python_and_is_still_checked(monkeypatch):
    def check(m, k, n):
        a, b, bias = floats(m, k), floats(k, n), floats(n)
        expected = np.maximum(a.astype(float) @ b + bias, 0)
        np.testing.assert_allclose(pengdnn.matmul(a, b, bias, ["relu"]), expected, atol=1e-5)

    check(3, 7, 9)
    with monkeypatch.context() as patch:
        patch.setattr("pengdnn.ops.matmul.parse_chain", None)
        check(11, 7, 9)
    with pytest.raises(ValueError, match="cannot multiply"):
        pengdnn.matmul(floats(3, 7), floats(8, 9), floats(9), ["relu"])
    with pytest.raises(ValueError, match="do not broadcast"):
        pengdnn.matmul(floats(3, 7), floats(7, 9), floats(8), ["relu"])
