"""Reductions in an optimized model, on inputs where a plain sum goes wrong."""

import numpy as np
import pytest
import tensorflow as tf

from support.arrays import floats
from support.models import export, optimized, spec


def layer_norm(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, None, None, 1e-3)


OUTPUTS = {
    "std of rows": lambda x: tf.math.reduce_std(x, 2),
    "std of columns": lambda x: tf.math.reduce_std(x, 1),
    "std of matrices": lambda x: tf.math.reduce_std(x, [1, 2]),
    "layer norm": layer_norm,
    "mean": lambda x: tf.reduce_mean(x, [1, 2]),
    "length": lambda x: tf.math.reduce_euclidean_norm(x, 2),
    "cumsum": lambda x: tf.cumsum(x, 1),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Gives ours and TensorFlow's, by name."""
    folder, request = tmp_path_factory.mktemp("sums"), {"x": floats(3, 4, 5)}
    source = export(folder, lambda x: [f(x) for f in OUTPUTS.values()], {"x": spec(*[None] * 3)})
    pair = optimized(source, request)
    pair.assert_fused(request)
    return lambda x: [
        dict(zip(OUTPUTS, side({"x": np.float32(x)}), strict=True))
        for side in (pair.fast, pair.stock)
    ]


@pytest.mark.parametrize("width", [7, 50, 64, 128, 1000])
@pytest.mark.parametrize("value", [0.1, 19.99, 1.7e9])
def test_a_constant_has_no_spread(run, value, width):
    ours, _ = run(np.full((2, 41, width), value))
    for name in "std of rows", "std of columns", "std of matrices", "layer norm":
        assert not ours[name].any(), name


def test_a_whole_mean_is_whole(run):
    x = np.random.default_rng(0).integers(0, 99, (200, 7, 41))
    x[:, 0, 0] -= x.sum((1, 2)) % (7 * 41)
    np.testing.assert_array_equal(run(x)[0]["mean"], x.mean((1, 2)))


def test_the_length_of_a_one_hot_row_is_its_element(run):
    sizes = floats(5, 41) * 1000
    np.testing.assert_array_equal(run(np.eye(41) * sizes[..., None])[0]["length"], abs(sizes))


def test_a_running_total_has_tensorflows_bits(run):
    ours, stock = run(np.full((1, 100_000, 2), 0.1))
    np.testing.assert_array_equal(ours["cumsum"], stock["cumsum"])
