"""`Linear` and `matmul` on narrow types, with scales and zero points, against wide arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import pengdnn
from pengdnn import Linear, matmul
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.native import _runtime
from pengdnn.ops import programs
from support.arrays import EDGES, assert_close, floats, laid_out, poisoned, random_array

F32, BF16, F16, I8, U8 = DType.F32, DType.BF16, DType.F16, DType.I8, DType.U8
sizes, edges = st.one_of(st.integers(0, 20), st.integers(21, 90)), st.sampled_from(EDGES)
runs = pytest.mark.usefixtures("our_kernel_runs")


def centred(array, zero_point=0):
    return array.astype(float) - zero_point


@runs
@pytest.mark.parametrize(
    ("a_layout", "b_layout"), [("padded rows", "transposed"), ("every other", "reversed")]
)
@settings(max_examples=60)
@given(sizes, st.one_of(sizes, st.just(700)), st.integers(3, 90), edges, st.integers(1, 3))
def test_bytes_are_exact_under_any_strides(a_layout, b_layout, m, k, n, edge, threads):
    pengdnn.set_num_threads(threads)
    a, b = random_array(U8, m + 2, k + 2), random_array(I8, k + 2, n)
    out = poisoned((m + 2, n), edge, np.int32)
    matmul(laid_out(a, a_layout, edge), laid_out(b, b_layout, edge), out=out)
    np.testing.assert_array_equal(out, centred(a) @ b)


@runs
@pytest.mark.parametrize("a", BYTES)
def test_the_longest_sums_of_the_largest_bytes_are_exact(a):
    largest = {U8: 255, I8: -128}[a]
    k = (2**31 - 1) // (abs(largest) * 128)
    x, w = np.full((7, k + 1), largest, a.numpy), np.full((k + 1, 3), -128, np.int8)
    assert (Linear(w[1:], x_dtype=a.numpy)(x[:, 1:]) == largest * -128 * k).all()
    with pytest.raises(ValueError, match=f"a has {k + 1} columns.*more than {k} could overflow"):
        matmul(x, w)


@runs
def test_zero_points_by_row_and_by_column_are_exact():
    for batch, m, k, n in (2, 7, 45, 19), (1, 1, 1, 3), (3, 2, 0, 4), (2, 3, 5, 0):
        a, b = random_array(I8, batch, m, k), random_array(I8, k, n)
        rows, columns = random_array(I8, batch, m, 1), random_array(I8, n)
        result = matmul(a, b, a_zero_point=rows, b_zero_point=columns)
        assert result.dtype == np.int32
        np.testing.assert_array_equal(result, centred(a, rows) @ centred(b, columns))


@runs
@pytest.mark.parametrize(("k", "n", "result"), [(70, 21, U8), (5000, 9, I8), (70, 1, I8)])
def test_a_quantized_layer(k, n, result):
    """Scales are powers of two and the bias is whole, so that float32 rounds as the oracle does."""
    w, points = random_array(I8, k, n), random_array(I8, n) // 16
    scales, bias = 2 ** -(np.arange(n, dtype=np.float32) % 3 + 7), np.rint(9 * floats(n))
    x_scale = 1 / 8 if k < 100 else 1 / 64
    layer = Linear(
        w,
        bias,
        ["relu"],
        x_dtype=np.uint8,
        x_scale=x_scale,
        x_zero_point=131,
        weights_scale=scales,
        weights_zero_point=points,
        dtype=result.numpy,
        out_scale=0.25,
        out_zero_point=3,
    )
    x, limits = random_array(U8, 2, 20, k), np.iinfo(result.numpy)
    y = np.maximum(centred(x, 131) @ centred(w, points) * scales * x_scale + bias, 0)
    expected = np.clip(np.rint(y * 4) + 3, limits.min, limits.max).astype(result.numpy)
    assert 3 in expected and limits.max in expected and len(np.unique(expected)) > 5
    np.testing.assert_array_equal(layer(x), expected, strict=True)
    np.testing.assert_array_equal(layer(x[0, :1]), expected[0, :1], strict=True)


@runs
def test_scales_by_row_and_by_column_give_floats():
    a, b = random_array(U8, 2, 1, 3, 9, 30), random_array(I8, 4, 1, 30, 11)
    rows, columns = floats(9, 1) / 99, floats(4, 1, 1, 11) / 99
    result = matmul(a, b, floats(11), ["tanh"], a_scale=rows, b_scale=columns)
    assert result.dtype == np.float32
    assert_close(result, np.tanh(centred(a) @ b * rows * columns + floats(11)))


@runs
def test_floats_on_quantized_weights():
    x, w, scales = floats(9, 50), random_array(U8, 50, 20), floats(20) / 64
    layer = Linear(w, weights_scale=scales, weights_zero_point=np.uint8(128))
    assert_close(layer(x), x @ centred(w, 128) * scales, 1e-4)


@runs
@pytest.mark.parametrize("half", HALVES)
def test_halves_are_summed_in_float32_and_rounded_once(half):
    """A sum kept in 16 bits would stop growing at 256 or 2048."""
    x, w = np.ones((7, 3000), half.numpy), np.ones((3000, 5), half.numpy)
    bias = np.arange(5).astype(half.numpy)
    exact = np.tile(np.arange(3000, 3005, dtype=np.float32), (7, 1))
    np.testing.assert_array_equal(matmul(x, w, bias), exact.astype(half.numpy), strict=True)
    layer = Linear(w, bias, x_dtype=half.numpy, dtype=np.float32)
    np.testing.assert_array_equal(layer(x), exact, strict=True)


@runs
@pytest.mark.parametrize("narrow", [BF16, F16, I8])
def test_narrow_weights_give_the_bits_of_widened_ones_in_any_batch(narrow):
    x, w = floats(150, 1100), random_array(narrow, 1100, 70)
    if narrow in HALVES:
        w[3, :3], w[4, 3] = (np.nan, np.inf, -np.inf), 6e-8  # The last is a denormal of float16.
    layer, expected = Linear(w), Linear(w.astype(np.float32))(x)
    for rows, threads in (1, 1), (2, 2), (11, 1), (150, 1), (150, 3):
        pengdnn.set_num_threads(threads)
        np.testing.assert_array_equal(layer(x[:rows]), expected[:rows])


@runs
def test_offsets_beyond_32_bits():
    a, b = (np.zeros((3, 2**31), dtype)[:, :20] for dtype in (np.uint8, np.int8))  # Mapped lazily.
    a[...], b[...] = random_array(U8, 3, 20), random_array(I8, 3, 20)
    np.testing.assert_array_equal(matmul(a, b.T), centred(a) @ b.T)


@runs
def test_takes_and_fills_bfloat16_tensors():
    torch = pytest.importorskip("torch")
    x, w = (torch.tensor(floats(*shape)).bfloat16() for shape in ((4, 9), (5, 9)))
    out = torch.empty(4, 5, dtype=torch.bfloat16)
    Linear(w.T, x_dtype=bfloat16)(x, out=out)
    assert torch.equal(out, (x.double() @ w.double().T).bfloat16())


def test_new_batches_and_new_scales_compile_nothing():
    def layer(scale, point):
        return Linear(random_array(I8, 9, 5), x_dtype=np.int8, x_scale=scale, x_zero_point=point)

    layer(0.5, 1)
    compiled, ran = programs.program.cache_info().misses, _runtime.completed_runs()
    other = layer(3.0, -7)
    for rows in range(50):
        x = random_array(I8, rows, 9)
        assert_close(other(x), 3 * centred(x, -7) @ random_array(I8, 9, 5))
    assert (programs.program.cache_info().misses, _runtime.completed_runs()) == (compiled, ran + 50)


X, W, BYTE_X, BYTE_W = floats(3, 4), floats(4, 4), random_array(U8, 3, 4), random_array(I8, 4, 4)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "b has type uint8, but int8 is", lambda: matmul(BYTE_X, BYTE_X.T)),
        (TypeError, "weights has type float32, but int8", lambda: Linear(W, x_dtype=np.int8)),
        (TypeError, "x_dtype must be float32, ", lambda: Linear(W, x_dtype=np.float64)),
        (TypeError, "bfloat16, but the layer's x_dtype", lambda: Linear(W)(X.astype(bfloat16))),
        (TypeError, "dtype must be float32, ", lambda: matmul(X, W, dtype=np.int32)),
        (TypeError, "dtype must be", lambda: matmul(BYTE_X, BYTE_W, a_scale=2, dtype=np.int32)),
        (TypeError, "out must be an array of int32", lambda: matmul(BYTE_X, BYTE_W, out=X.copy())),
        (TypeError, "a_zero_point is for int8", lambda: matmul(X, BYTE_W, a_zero_point=1)),
        (TypeError, "out_zero_point is for int8", lambda: matmul(X, W, out_zero_point=1)),
        (TypeError, "out_scale is for a dtype of", lambda: Linear(W, out_scale=0.5)),
        (TypeError, "b_zero_point has type float", lambda: matmul(X, BYTE_W, b_zero_point=0.5)),
        (TypeError, "b_scale has type float64", lambda: matmul(X, W, b_scale=np.ones(4))),
        (ValueError, "between 0 and 255", lambda: matmul(BYTE_X, BYTE_W, a_zero_point=-1)),
        (ValueError, r"a_scale has shape \(4,\)", lambda: matmul(X, W, a_scale=W[0])),
        (ValueError, r"b_scale has shape \(4, 1\)", lambda: matmul(X, W, b_scale=W[:, :1])),
        (ValueError, r"x_scale has shape \(4,\)", lambda: Linear(W, x_scale=W[0])),
        (ValueError, r"weights_scale has shape \(3,\)", lambda: Linear(W, weights_scale=X[:, 0])),
    ],
)
def test_is_refused_by_name(error, message, call):
    with pytest.raises(error, match=message):
        call()
