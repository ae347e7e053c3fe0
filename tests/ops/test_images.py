"""Deconvolution, resampling, shuffles and local response normalization as users call them."""

from itertools import product

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import pengdnn
from pengdnn.ops import programs
from support import windows
from support.arrays import assert_close, floats
from support.cases.windows import filters
from support.geometries import geometries
from support.windows import Geometry, first, last, outputs_first

X = floats(2, 5, 6, 4)


@settings(max_examples=5, phases=[Phase.generate])  # Each example compiles.
@given(
    geometry=st.integers(1, 2).flatmap(geometries),
    channels=st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)),
    extra=st.integers(0, 2),
    channels_first=st.booleans(),
)
@example(geometry=Geometry.of((2, 2, 2), 2), channels=(1, 3, 2), extra=0, channels_first=True)
@example(geometry=Geometry.of((5,), 4, 6, 3), channels=(2, 1, 1), extra=1, channels_first=False)
def test_deconvolution_agrees(geometry, channels, extra, channels_first, our_kernel_runs):
    groups, inputs, outputs = channels
    weights, bias = filters(geometry, outputs, groups * inputs), floats(groups * outputs)
    layer = pengdnn.Deconvolution(
        outputs_first(weights) if channels_first else weights,
        bias,
        ["relu"],
        stride=geometry.strides,
        padding=geometry.padding,
        output_padding=extra,
        dilation=geometry.dilations,
        groups=groups,
        channels_first=channels_first,
    )
    for batch, side in (3, 9), (1, 12):
        x = floats(batch, *[side] * len(geometry.taps), groups * inputs)
        sums = windows.deconvolve(x, weights, geometry, groups, extra) + bias
        assert_close(last(layer(first(x))) if channels_first else layer(x), np.maximum(sums, 0))


def test_an_infinite_input_reaches_only_the_outputs_of_its_taps(our_kernel_runs):
    x = np.array([1, np.inf, 1], np.float32).reshape(1, 3, 1)
    y = pengdnn.Deconvolution(np.ones((3, 1, 1), np.float32), stride=2)(x)
    np.testing.assert_array_equal(y.ravel(), [1, 1, np.inf, np.inf, np.inf, 1, 1])


@pytest.mark.parametrize(
    ("mode", "align"), product(["nearest", "linear"], ["centres", "corners", "starts"])
)
def test_resampling_agrees(mode, align, our_kernel_runs):
    x = floats(2, 9, 17, 20)
    for size in (16, 32), (4, 1), (1, 64):  # Powers of two, so that no position is rounded.
        size = tuple(n + (align == "corners" and n > 1) for n in size)
        wanted = windows.resampled(x, size, mode == "linear", align)
        assert_close(pengdnn.resample(x, size, mode, align=align), wanted)


def test_resampling_of_other_ranks_types_and_layouts(our_kernel_runs):
    for shape, size in ((3, 7, 2), (16,)), ((1, 2, 3, 5, 3), (4, 2, 8)):
        x = floats(*shape).astype(np.float16)
        y = pengdnn.resample(first(x), size, "linear", channels_first=True, dtype=np.float32)
        assert_close(last(y), windows.resampled(x, size, True))


def test_new_sizes_compile_nothing():
    pengdnn.resample(X, 7)
    compiled = programs.program.cache_info().misses
    assert pengdnn.resample(X[:1, :3], (2, 9)).shape == (1, 2, 9, 4)
    assert programs.program.cache_info().misses == compiled


@pytest.mark.parametrize(("size", "beta", "axis"), [(5, 0.75, -1), (4, 0.5, 1), (99, 1.3, 0)])
def test_local_response_norm_agrees(size, beta, axis, our_kernel_runs):
    x = floats(3, 21, 5, 19)
    wanted = windows.response_normalised(x, axis, size // 2, (size - 1) // 2, 2 / size, beta, 0.5)
    assert_close(pengdnn.local_response_norm(x, size, 2, beta, 0.5, axis=axis), wanted)


@pytest.mark.parametrize(("dtype", "axis"), [(np.float32, -1), (np.int8, -1), (np.int64, 1)])
def test_shuffle_agrees(dtype, axis, our_kernel_runs):
    x = (floats(3, 12, 44) * 40).astype(dtype)
    for groups in 1, 2, 4:
        np.testing.assert_array_equal(
            pengdnn.shuffle(x, groups, axis), windows.shuffled(x, axis, groups)
        )


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("mode must be", lambda: pengdnn.resample(X, 3, "cubic")),
        ("align must be", lambda: pengdnn.resample(X, 3, align="edges")),
        ("size must be between", lambda: pengdnn.resample(X, 0)),
        ("nothing to resample", lambda: pengdnn.resample(X[:, :0], 3)),
        ("divisor of the 4 channels", lambda: pengdnn.shuffle(X, 3)),
        ("beta must be a finite", lambda: pengdnn.local_response_norm(X, 3, beta=np.nan)),
        ("does not divide the 4 channels", lambda: pengdnn.Deconvolution(X, groups=3)),
        ("output_padding must be", lambda: pengdnn.Deconvolution(X, output_padding=-1)),
        ("strides are too long", lambda: pengdnn.Deconvolution(X, stride=100)),
        ("leaves nothing", lambda: pengdnn.Deconvolution(X, padding=4)(X)),
    ],
)
def test_bad_arguments_get_a_reason(message, call):
    with pytest.raises(ValueError, match=message):
        call()
