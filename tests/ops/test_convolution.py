"""Convolution and pooling as users call them."""

import mmap
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16

import pengdnn
from pengdnn import Convolution, average_pool, max_pool
from pengdnn.ops import programs
from support.arrays import LAYOUTS, assert_close, floats, laid_out, poisoned
from support.cases.windows import filters
from support.geometries import geometries
from support.windows import Geometry, convolve, first, last, outputs_first, pooled

SQUARE = Geometry.of((3, 3), padding=1)
X, W = floats(2, 5, 6, 4), filters(SQUARE, 4, 4)
ROUNDING = {np.float32: 2e-5, np.float16: 1e-3, bfloat16: 8e-3}
POOLS = {
    "max": max_pool,
    "average": average_pool,
    "average_with_padding": partial(average_pool, count_padding=True),
}
UNSHRUNK = [Phase.generate]  # Each example compiles.
problems = given(
    geometry=st.integers(1, 3).flatmap(geometries),
    channels=st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)),
    channels_first=st.booleans(),
    dtype=st.sampled_from(list(ROUNDING)),
)


def images(geometry, channels, dtype):
    """Two batches, large enough for the window."""
    spans = [(n - 1) * d + 1 for n, d in zip(geometry.taps, geometry.dilations, strict=True)]
    for batch, extra in (3, 0), (1, 7):
        yield floats(batch, *(span + extra for span in spans), channels).astype(dtype)


def placed(geometry):
    return {"stride": geometry.strides, "dilation": geometry.dilations, "padding": geometry.padding}


@settings(max_examples=10, phases=UNSHRUNK)
@problems
def test_convolution_agrees(geometry, channels, channels_first, dtype, our_kernel_runs):
    groups, inputs, outputs = channels
    weights = filters(geometry, inputs, groups * outputs).astype(dtype)
    bias = floats(groups * outputs)
    layer = Convolution(
        outputs_first(weights) if channels_first else weights,
        bias,
        [("leaky_relu", 0.25)],
        groups=groups,
        channels_first=channels_first,
        x_dtype=dtype,
        **placed(geometry),
    )
    for x in images(geometry, groups * inputs, dtype):
        result = last(layer(first(x))) if channels_first else layer(x)
        sums = convolve(x, weights, geometry, groups) + bias
        assert result.dtype == dtype
        assert_close(result.astype(float), np.maximum(sums, sums / 4), ROUNDING[dtype])


@pytest.mark.parametrize("kind", POOLS)
@settings(max_examples=3, phases=UNSHRUNK)
@problems
def test_pooling_agrees(kind, geometry, channels, channels_first, dtype, our_kernel_runs):
    geometry = geometry._replace(round_up=channels[0] == 2)
    options = {"ceil_mode": geometry.round_up, "channels_first": channels_first, **placed(geometry)}
    for x in images(geometry, channels[1] * channels[2], dtype):
        result = POOLS[kind](first(x) if channels_first else x, geometry.taps, **options)
        result = last(result) if channels_first else result
        assert result.dtype == dtype
        assert_close(result.astype(float), pooled(kind, x, geometry), ROUNDING[dtype])


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (max_pool, {}, [-1, -3]),
        (max_pool, {"ceil_mode": True}, [-1, -3, -5]),
        (max_pool, {"padding": 1, "ceil_mode": True}, [-1, -2, -4]),
        (max_pool, {"padding": [(2, 0)]}, [-np.inf, -1, -3]),
        (average_pool, {"padding": "same"}, [-1.5, -3.5, -5]),
        (average_pool, {"padding": "same", "count_padding": True}, [-1.5, -3.5, -2.5]),
        (average_pool, {"ceil_mode": True, "count_padding": True}, [-1.5, -3.5, -5]),
    ],
)
def test_padding_by_hand(function, options, expected):
    x = -np.arange(1, 6, dtype=np.float32).reshape(1, 5, 1)
    assert function(x, 2, **options).ravel().tolist() == expected


def test_halves_are_summed_in_float32():
    x, weights = np.ones((1, 3, 1001), bfloat16), np.ones((3, 1001, 1), bfloat16)
    assert Convolution(weights, x_dtype=bfloat16, dtype=np.float32)(x).item() == 3003
    assert Convolution(weights, x_dtype=bfloat16)(x).item() == bfloat16(3003)
    assert average_pool(np.full((1, 3000, 1), 60000, np.float16), 3000).item() == 60000


@pytest.mark.parametrize("shape", [(6, 1), (2, 1, 1, 4), (2, 5, 6, 4)])
def test_an_addend_broadcasts_as_in_numpy(shape):
    addend = floats(*shape)
    assert_close(
        Convolution(W, None, [("add", addend)], padding=1)(X), convolve(X, W, SQUARE) + addend
    )


@pytest.mark.parametrize("groups", [1, 4])
def test_nan_reaches_its_own_windows_and_no_others(groups):
    x, weights = X.copy(), filters(SQUARE, 4 // groups, 4)
    x[0, 0, 5, 1] = x[1, 4, 0, 3] = np.nan
    expected = np.maximum(convolve(x, weights, SQUARE, groups), 0)
    assert_close(Convolution(weights, None, ["relu"], padding=1, groups=groups)(x), expected)
    assert_close(max_pool(x, 3, stride=1, padding=1), pooled("max", x, SQUARE))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(layout):
    x, out = laid_out(X, layout, "end"), laid_out(np.full_like(X, np.nan), layout, "start")
    assert Convolution(laid_out(W, layout, "end"), padding=1)(x, out) is out
    assert_close(out, convolve(X, W, SQUARE))
    assert max_pool(x, 3, stride=1, padding=1, out=out) is out
    assert_close(out, pooled("max", X, SQUARE))


def test_empty_sizes():
    layer = Convolution(W, padding=1)
    assert layer(X[:0]).shape == (0, 5, 6, 4)
    assert layer(X[:, :0]).shape == (2, 0, 6, 4)
    assert max_pool(X[..., :0], 3, stride=1, padding=1).shape == (2, 5, 6, 0)
    assert Convolution(W[..., :0])(X).shape == (2, 3, 4, 0)
    no_inputs = Convolution(W[:, :, :0], np.float32([1, -2, 3, 4]), ["relu"])
    assert (no_inputs(X[..., :0]) == np.broadcast_to([1, 0, 3, 4], (2, 3, 4, 4))).all()


def test_a_pixel_is_the_same_in_any_batch_and_on_any_threads():
    """K has several blocks, which must not read the output before they write it."""
    layer, x = Convolution(filters(SQUARE, 150, 70), padding=1), floats(5, 9, 11, 150)
    pengdnn.set_num_threads(1)
    alone = np.concatenate([layer(image[None]) for image in x])
    for threads, batch in (1, 5), (2, 5), (2, 1), (7, 1), (7, 2):
        pengdnn.set_num_threads(threads)
        out = layer(x[:batch], poisoned(alone[:batch].shape, "end"))
        np.testing.assert_array_equal(out, alone[:batch])
    with ThreadPoolExecutor(4) as clients:
        for result in clients.map(layer, [x] * 8):
            np.testing.assert_array_equal(result, alone)


def test_offsets_past_32_bits():
    """The pages are mapped lazily, and the stride leaves nearly all of them untouched."""
    stride, channels = 2**24, 8
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
    memory = mmap.mmap(-1, (17 * stride + 1) * channels * 4, flags)
    x = np.frombuffer(memory, np.float32).reshape(1, -1, channels)
    x[:, ::stride] = expected = floats(1, 18, channels)
    identity = np.eye(channels, dtype=np.float32)[None]
    np.testing.assert_array_equal(Convolution(identity, stride=stride)(x), expected)
    np.testing.assert_array_equal(max_pool(x, 1, stride=stride), expected)


def test_new_shapes_compile_nothing():
    layer = Convolution(W, padding=1)
    max_pool(floats(1, 3, 3, 99), 3, stride=1, padding=1)
    compiles = programs.program.cache_info().misses
    for size in range(1, 30):
        layer(floats(size, 30 - size, size, 4))
        max_pool(floats(size, 3, size, 20 + size), 3, stride=1, padding=1)
    assert programs.program.cache_info().misses == compiles


def test_a_repeated_call_is_checked_again():
    max_pool(X, 3)
    with pytest.raises(ValueError, match="too small"):
        max_pool(X[:, :2].copy(), 3)


def test_it_keeps_its_own_weights():
    weights = W.copy()
    layer = Convolution(weights, padding=1)
    weights[...] = 0
    assert_close(layer(X), convolve(X, W, SQUARE))


def padded(x=X, out=None):
    return Convolution(W, padding=1)(x, out)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "weights has type float64.*astype", lambda: Convolution(W.astype(float))),
        (TypeError, "x has type float16", lambda: padded(X.astype(np.float16))),
        (TypeError, "x must be a NumPy or DLPack array", lambda: max_pool([[[1.0]]], 1)),
        (TypeError, "stride takes integers, not float", lambda: Convolution(W, stride=1.5)),
        (TypeError, "window takes integers, not float", lambda: max_pool(X, (2, 2.5))),
        (TypeError, "padding takes integers, not NoneType", lambda: max_pool(X, 2, padding=None)),
        (TypeError, "dtype must be", lambda: Convolution(W, dtype=np.int8)),
        (TypeError, "out must be", lambda: padded(out=X.astype(np.float16))),
        (ValueError, r"weights has shape \(4, 4\)", lambda: Convolution(W[0, 0])),
        (ValueError, "weights .* leaves the window empty", lambda: Convolution(W[:0])),
        (ValueError, "groups is 3", lambda: Convolution(W, groups=3)),
        (ValueError, "groups must be between", lambda: Convolution(W, groups=0)),
        (ValueError, "stride must be between", lambda: Convolution(W, stride=(1, 0))),
        (ValueError, "dilation must be between", lambda: max_pool(X, 2, dilation=2**62)),
        (ValueError, "padding must be between", lambda: Convolution(W, padding=-1)),
        (ValueError, "padding must be 'same'", lambda: Convolution(W, padding="SAME")),
        (ValueError, "padding must be one number or 2", lambda: Convolution(W, padding=[1] * 4)),
        (ValueError, r"bias has shape \(4, 1\)", lambda: Convolution(W, floats(4, 1))),
        (
            ValueError,
            r"post_ops\[0\] has shape",
            lambda: Convolution(W, None, [("add", W[..., :2])]),
        ),
        (
            ValueError,
            r"post_ops\[0\].*to \(2, 3, 4, 4\)",
            lambda: Convolution(W, None, [("add", X)])(X),
        ),
        (ValueError, r"x has shape.*need \(any, any, any, 4\)", lambda: padded(first(X))),
        (ValueError, r"x has shape \(5, 6, 4\)", lambda: padded(X[0])),
        (ValueError, r"x has shape \(6, 4\), but needs 3", lambda: max_pool(X[0, 0], 2)),
        (ValueError, r"x has spatial sizes \(5, 6\).*too small", lambda: average_pool(X, 6)),
        (ValueError, "x has spatial sizes.*too small", lambda: Convolution(W)(X[:, :2].copy())),
        (ValueError, "out overlaps x", lambda: max_pool(X, 3, stride=1, padding=1, out=X)),
        (ValueError, "out has shape", lambda: padded(out=X[:1].copy())),
        (ValueError, "out overlaps x", lambda: padded(out=X)),
    ],
)
def test_bad_input_is_refused_by_name(error, message, call):
    with pytest.raises(error, match=message):
        call()
