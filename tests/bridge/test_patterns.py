"""What fuses, and that it gives stock TensorFlow's results."""

import numpy as np
import pytest
import tensorflow as tf

from support.arrays import floats
from support.models import export, optimized, spec, variable

W, BIAS, ROW, TABLE = variable(12, 20), variable(20), variable(1, 20), variable(50, 12)
SQUARE, POINTWISE = variable(12, 12), variable(1, 1, 12, 7)
CHANNELS = [variable(12, seed=seed) for seed in range(4)]
TRACKED = [W, BIAS, ROW, TABLE, SQUARE, POINTWISE, *CHANNELS]
nn = tf.nn


def batch_norm(x):
    scale, shift, mean, spread = CHANNELS
    arguments = x[:, None], scale, shift, mean, spread**2
    return tf.compat.v1.nn.fused_batch_norm(*arguments, is_training=False)[0]


def layer_norm(x):
    mean, variance = nn.moments(x, -1, keepdims=True)
    return nn.batch_normalization(x, mean, variance, CHANNELS[0], CHANNELS[1], 1e-3)


def attention(x, ids):
    heads = tf.stack(tf.split(tf.tensordot(x, SQUARE, 1), 2, axis=2))
    scores = tf.where((ids > 9)[None, :, None, :], tf.matmul(heads, heads, transpose_b=True), -1e9)
    return tf.concat(tf.unstack(nn.softmax(scores) @ heads), -1)


# Each takes x of [batch, 3, 12] and ids of [batch, 3].
PATTERNS = {
    "bias add": lambda x, ids: nn.relu(nn.bias_add(x[:, 0] @ W, BIAS)),
    "add": lambda x, ids: nn.relu(x[:, 0] @ W + ROW),
    "add, reversed": lambda x, ids: nn.relu(ROW + x[:, 1] @ W),
    "tensordot": lambda x, ids: nn.sigmoid(nn.bias_add(tf.tensordot(x, W, 1), BIAS)),
    "addend of higher rank": lambda x, ids: x[:, 0] @ W + ROW[None],
    "addend by row": lambda x, ids: x[:, 0] @ W + x[:, 1, :1],
    "transposed a": lambda x, ids: tf.matmul(x[:, 0], x[:, 1], transpose_a=True) + CHANNELS[0],
    "transposed b": lambda x, ids: tf.matmul(x[:, 0], TABLE, transpose_b=True),
    "product used twice": lambda x, ids: [y := x[:, 0] @ W, nn.relu(y), y],
    "activations": lambda x, ids: (
        [
            f(x @ W)
            for f in (
                nn.relu6,
                nn.leaky_relu,
                nn.tanh,
                nn.gelu,
                nn.elu,
                nn.selu,
                nn.softplus,
                nn.softsign,
            )
        ]
        + [nn.gelu(x @ W, approximate=True), nn.silu(x @ W)]
    ),
    "split is not swish": lambda x, ids: nn.sigmoid((h := tf.split(x @ W, 2, 2))[0]) * h[1],
    "lookups": lambda x, ids: tf.concat([tf.gather(TABLE, ids[:, i]) for i in range(3)], 1) * 2,
    "lookup on axis 1": lambda x, ids: tf.gather(x @ W, [2, 0, 2, 1], axis=1),
    "hashed ids": lambda x, ids: (
        tf.gather(TABLE, (ids * 31 - 700) % 50) + tf.cast(ids // 7, "float32")[..., None]
    ),
    "sums": lambda x, ids: [
        f(x @ W, axis) for f in (tf.reduce_sum, tf.reduce_max) for axis in (0, 1, -1, [1, 2], None)
    ],
    "add_n": lambda x, ids: tf.add_n([x @ SQUARE, x, tf.gather(TABLE, ids)]),
    "softmax": lambda x, ids: [nn.softmax(x @ W), nn.softmax(x @ W, 1), nn.log_softmax(x @ W)],
    "concat on the batch": lambda x, ids: tf.concat([x @ W, nn.relu(x @ W)], 0),
    "slices": lambda x, ids: [
        (y := x @ W)[:, ::-1, 3:15:4],
        y[..., None, -1],
        tf.slice(y, [0, 1, 2], [-1, 2, -1]),
    ],
    "uneven split": lambda x, ids: tf.split(x @ W, [3, -1, 5], 2),
    "tile": lambda x, ids: tf.tile(x @ W, [2, 1, 3]),
    "old select": lambda x, ids: tf.compat.v1.where(ids[:, 0] > 20, x @ SQUARE, tf.zeros_like(x)),
    "bucketize": lambda x, ids: tf.raw_ops.Bucketize(input=x @ W, boundaries=[-1.0, 0.0, 2.0]),
    "layer norm": lambda x, ids: layer_norm(x),
    "batch norm": lambda x, ids: batch_norm(x @ SQUARE),
    "l2 norm": lambda x, ids: tf.math.l2_normalize(x, -1),
    "pointwise convolution": lambda x, ids: nn.conv2d(x[:, None], POINTWISE, 1, "SAME"),
    "einsum": lambda x, ids: [
        tf.einsum("ij,bkj->bik", SQUARE, x),
        tf.einsum("bik,bjk->bji", x, x * 2),
        tf.einsum("...k,kn->...n", x, W),
        tf.einsum("bik,bik->b", x, x),
        tf.einsum("bik->kb", x @ W),
    ],
    "attention": attention,
}


def request(batch):
    return {"x": floats(batch, 3, 12), "ids": np.random.default_rng(0).integers(0, 50, (batch, 3))}


@pytest.mark.parametrize("name", PATTERNS)
def test_fuses_whole_and_agrees(name, tmp_path):
    specs = {"x": spec(None, 3, 12), "ids": spec(None, 3, dtype=tf.int64)}
    pair = optimized(export(tmp_path, PATTERNS[name], specs, TRACKED))
    assert pair.report.regions >= 1
    for batch in (1, 7, 150, 0):
        pair.assert_fused(request(batch), regions=pair.report.regions)


def test_sizes_that_turn_out_to_be_one_broadcast(tmp_path):
    def model(user, item):
        return [nn.relu(user @ W) * (item @ W), user @ W]

    pair = optimized(export(tmp_path, model, {"user": spec(None, 12), "item": spec(None, 12)}, [W]))
    for users, items in (1, 40), (40, 1), (40, 40), (1, 0), (1, 1):
        pair.assert_fused({"user": floats(users, 12), "item": floats(items, 12, seed=1)})
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not broadcast"):
        pair.fast({"user": floats(2, 12), "item": floats(3, 12)})


def test_a_region_is_cut_around_a_node_that_stays(tmp_path):
    def model(x):
        hidden = nn.relu(x @ SQUARE)
        return (tf.math.cumsum(hidden, 1) + hidden) @ W

    pair = optimized(export(tmp_path, model, {"x": spec(None, 12)}, TRACKED))
    pair.assert_fused({"x": floats(9, 12)}, regions=2, leaving=["Cumsum"])
    assert pair.report.left[0].reason == "there is no kernel for this op"


@pytest.mark.parametrize(
    ("op", "reason", "model"),
    [
        ("MatMul", "float64", lambda x: (y := tf.cast(x, "float64")) @ tf.transpose(y)),
        ("GatherV2", "batch_dims", lambda x: tf.gather(x, tf.cast(x > 0, "int32"), batch_dims=1)),
        (
            "BiasAdd",
            "data_format",
            lambda x: nn.bias_add(x[..., None] * x[:, None], CHANNELS[0], "NCHW"),
        ),
        ("Pow", "powers", lambda x: tf.abs(x) ** 2.5),
    ],
)
def test_what_a_rule_does_not_handle_stays_with_its_reason(op, reason, model, tmp_path):
    pair = optimized(export(tmp_path, lambda x: model(x @ SQUARE), {"x": spec(None, 12)}, TRACKED))
    pair.assert_agree({"x": floats(5, 12)})
    assert any(stay.op == op and reason in stay.reason for stay in pair.report.left)


def test_nan_passes_through_a_fused_relu(tmp_path):
    pair = optimized(
        export(tmp_path, lambda x: nn.relu(x @ W + BIAS), {"x": spec(None, 12)}, TRACKED)
    )
    x = floats(8, 12)
    x[3, 5] = np.nan
    (y,) = pair.fast({"x": x})
    assert np.isnan(y[3]).all() and not np.isnan(np.delete(y, 3, 0)).any()
