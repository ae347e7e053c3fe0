"""What fuses, and that it gives stock TensorFlow's results."""

import numpy as np
import pytest
import tensorflow as tf

from support.arrays import floats
from support.models import assert_same_outcome, export, optimized, spec, variable

W, BIAS, ROW, TABLE = variable(12, 20), variable(20), variable(1, 20), variable(50, 12)
SQUARE, POINTWISE = variable(12, 12), variable(1, 1, 12, 7)
CHANNELS = [variable(12, seed=seed) for seed in range(4)]
TAPS = variable(2, 3, 2, 4)
NARROW = [tf.Variable(tf.cast(abs(TABLE) * 20, t)) for t in ("half", "bfloat16", "int8", "uint8")]
TRACKED = [W, BIAS, ROW, TABLE, SQUARE, POINTWISE, TAPS, *CHANNELS, *NARROW]
nn, bits = tf.nn, tf.bitwise


def batch_norm(x):
    scale, shift, mean, spread = CHANNELS
    arguments = x[:, None], scale, shift, mean, spread**2
    return tf.compat.v1.nn.fused_batch_norm(*arguments, is_training=False)[0]


def layer_norm(x):
    mean, variance = nn.moments(x, -1, keepdims=True)
    return nn.batch_normalization(x, mean, variance, CHANNELS[0], CHANNELS[1], 1e-3)


def keras_2_layer_norm(x, axis, scale=tf.ones):
    rows = tf.reduce_prod(tf.shape(x)[:axis])
    image = tf.reshape(x, [1, rows, tf.reduce_prod(tf.shape(x)[axis:]), 1])
    y, *_ = tf.compat.v1.nn.fused_batch_norm(
        image, scale([rows]), tf.zeros([rows]), data_format="NCHW"
    )
    return tf.reshape(y, tf.shape(x)) * CHANNELS[0] + CHANNELS[1]


def training(x, data_format):
    count = x.shape[data_format.index("C")]
    terms = CHANNELS[0][:count], CHANNELS[1][:count]
    return tf.compat.v1.nn.fused_batch_norm(x, *terms, data_format=data_format)[0]


def look_up_once(ids, *tables):
    distinct, places = tf.unique(tf.reshape(ids % 5, [-1]))
    rows = tf.compat.v1.nn.embedding_lookup(list(tables), distinct + 1)
    return tf.reshape(tf.gather(2 * rows, places), [-1, 3, 12])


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
    "distinct ids": lambda x, ids: [
        look_up_once(ids, TABLE) + x,
        look_up_once(ids * 3, TABLE, SQUARE),
    ],
    "bits": lambda x, ids: [
        bits.bitwise_xor(y := bits.left_shift(ids * 1001 - 20000, 55), bits.right_shift(y, 33)),
        bits.bitwise_or(bits.right_shift(tf.cast(ids - 25, "int32"), 2) & 0x55, 256),
    ],
    "one-hot layers": lambda x, ids: [
        tf.one_hot(ids * 2 - 20, 50) @ TABLE,
        tf.concat([x[:, 0], tf.reshape(tf.one_hot(ids[:, :1], 38), [-1, 38])], 1) @ TABLE,
        tf.one_hot(ids, 50, 1.0, -1.0) @ TABLE,
    ],
    "reversed sequences": lambda x, ids: tf.reverse_sequence(x @ W, ids[:, 0] % 4, 1, 0),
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
    "masks by operator": lambda x, ids: tf.where((ids % 2 != 0)[..., None], x @ SQUARE, x),
    "old select": lambda x, ids: tf.compat.v1.where(ids[:, 0] > 20, x @ SQUARE, tf.zeros_like(x)),
    "bucketize": lambda x, ids: tf.raw_ops.Bucketize(input=x @ W, boundaries=[-1.0, 0.0, 2.0]),
    "layer norm": lambda x, ids: layer_norm(x),
    "layer norm as a batch norm": lambda x, ids: [
        keras_2_layer_norm(x, 2),
        keras_2_layer_norm(x, 1),
        keras_2_layer_norm(x[:, 0] @ SQUARE, 1, lambda _: x[:, 1, 0]),
    ],
    "batch norm": lambda x, ids: batch_norm(x @ SQUARE),
    "l2 norm": lambda x, ids: [tf.math.l2_normalize(x, -1), tf.math.reduce_euclidean_norm(x, 1)],
    "pointwise convolution": lambda x, ids: nn.conv2d(x[:, None], POINTWISE, 1, "SAME"),
    "einsum": lambda x, ids: [
        tf.einsum("ij,bkj->bik", SQUARE, x),
        tf.einsum("bik,bjk->bji", x, x * 2),
        tf.einsum("...k,kn->...n", x, W),
        tf.einsum("bik,bik->b", x, x),
        tf.einsum("bik->kb", x @ W),
    ],
    "attention": attention,
    "padding": lambda x, ids: [
        tf.pad(y := x @ W, [[1, 0], [0, 2], [3, 1]]),
        tf.pad(tf.reverse(y, [0, 2]), [[0, 0], [1, 1], [0, 0]], constant_values=2),
        tf.roll(y, [1, -7], [1, 2]),
    ],
    "running totals": lambda x, ids: [
        *(tf.cumsum(x @ W, axis, axis == 1, axis == 2) for axis in range(3)),
        tf.math.cumprod(ids, 1, exclusive=True, reverse=True),
    ],
    "ranks and ties": lambda x, ids: [
        *nn.top_k(y := tf.round(x @ W), 5),
        tf.argmax(y, 1),
        tf.argmin(y, -1, tf.int32),
    ],
    "lookups by row": lambda x, ids: [
        tf.gather(y := x @ W, ids % 3, batch_dims=1),
        tf.gather(y, ids % 20, axis=2, batch_dims=1),
        tf.gather(y, ids % 20, batch_dims=2),
        tf.gather_nd(TABLE, ids[:, :2] % 12),
        tf.gather_nd(TABLE, ids[..., None]),
    ],
    "totals by id": lambda x, ids: [
        tf.math.unsorted_segment_sum(x @ W, ids % 7 - 1, 6),
        tf.math.bincount(ids % 9, minlength=6, maxlength=6, axis=-1, binary_output=True),
        tf.math.bincount(ids, x[..., 0], minlength=40, maxlength=40, axis=-1),
    ],
    "diagonals": lambda x, ids: [
        tf.linalg.band_part(y := x @ W, 1, 4),
        tf.linalg.band_part(y, -1, 0),
        tf.linalg.set_diag(y[..., :3], x[..., 0]),
        tf.linalg.diag(y, padding_value=2.0) * (1 - tf.eye(20, batch_shape=tf.shape(ids))),
        tf.linalg.diag_part(y[..., 5:8]),
    ],
    "sizes as data": lambda x, ids: [
        x @ W / tf.cast(tf.size(x) + 1, "float32"),
        ids * tf.range(7, 1, -2, tf.int64) + tf.shape(x, tf.int64),
    ],
    "convolution and pooling": lambda x, ids: [
        nn.relu(nn.conv2d(y := tf.reshape(x, [-1, 3, 6, 2]), TAPS, 1, "SAME") + BIAS[:4]),
        nn.conv2d(y, TAPS, [1, 2], [[0, 0], [1, 0], [2, 1], [0, 0]]),
        nn.conv2d(tf.concat([y, -y], 3), TAPS, 1, "VALID"),
        nn.depthwise_conv2d(y, TAPS, [1] * 4, "SAME", dilations=[1, 2]),
        nn.max_pool2d(y, [2, 3], 2, "SAME"),
        nn.avg_pool2d(y, 2, [1, 2], "SAME"),
    ],
    "deconvolution, resizing and LRN": lambda x, ids: [
        nn.conv2d_transpose(y := tf.reshape(x, [-1, 3, 3, 4]), TAPS, [tf.shape(y)[0], 6, 5, 2], 2),
        nn.conv2d_transpose(y, TAPS, [tf.shape(y)[0], 9, 5, 2], [3, 1], "VALID") + BIAS[:2],
        tf.image.resize(y, [7, 2]),
        tf.image.resize(y, [41, 2], "nearest"),
        tf.compat.v1.image.resize_bilinear(y, [5, 4], align_corners=True),
        tf.compat.v1.image.resize_nearest_neighbor(y, [5, 13], align_corners=True),
        tf.compat.v1.image.resize_nearest_neighbor(y, [82, 7]),
        nn.local_response_normalization(y, 1, 2.0, 0.3, 0.75),
    ],
    "narrow tables": lambda x, ids: [
        *(tf.cast(tf.gather(table, ids), "float32") @ W for table in NARROW),
        tf.cast(tf.concat([tf.cast(x, "half")] * 2, 1), "float32"),
    ],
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


# Each takes x of [batch, length, 12], and may reject some lengths.
ANY_LENGTH = {
    "slices": lambda x: [
        *(x[:, span] for span in np.s_[1:, :-1, :3, -3:, 1:-2:2, ::-1, 4:0:-2, -2::-1, :-3:-1]),
        x + TABLE[: tf.shape(x)[1]],
        tf.reshape(x[:, 1:], [-1, 12]),
        tf.cumsum(x, 1, exclusive=True),
    ],
    "one step": lambda x: [x[:, -1], x[:, 1], tf.slice(x, [0, 2, 0], [-1, -1, 5])],
    "shares": lambda x: [*tf.split(x, 2, 1), *tf.split(x, [1, -1], 1), tf.reshape(x, [-1, 72])],
    "deconvolution": lambda x: nn.conv1d_transpose(
        x, tf.reshape(TABLE[:9], [3, 3, 12]), [tf.shape(x)[0], 2 * tf.shape(x)[1], 3], 2
    ),
    "resizing": lambda x: tf.image.resize(x[:, None], [2, 3 * tf.shape(x)[1]]),
    "window": lambda x: nn.conv1d(x, tf.reshape(TABLE[:9], [3, 12, 3]), 1, "VALID"),
}


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_an_axis_of_any_length(name, tmp_path):
    def model(x):
        return ANY_LENGTH[name](x @ SQUARE)

    given = {"x": floats(3, 4, 12)}
    pair = optimized(export(tmp_path, model, {"x": spec(None, None, 12)}, TRACKED), given)
    pair.assert_fused(given)
    for length in 0, 1, 2, 3, 6, 51:
        assert_same_outcome(pair, {"x": floats(3, length, 12)})


def test_special_values(tmp_path):
    m = tf.math
    unary = (
        *(
            m.sin,
            m.cos,
            m.sign,
            m.is_nan,
            m.is_inf,
            m.is_finite,
            m.expm1,
            m.exp,
            m.log,
            m.log1p,
            m.rsqrt,
        ),
        *(m.reciprocal, m.round, m.erf, m.tanh, m.sigmoid, m.softplus, nn.softsign, nn.relu6),
        *(nn.elu, nn.selu, nn.leaky_relu, nn.log_softmax, lambda x: x**3, lambda x: x**-1.5),
        lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[-1.0, 0.0, 0.0, 2.0]),
        lambda x: [m.reduce_max(x, 1), m.reduce_min(x, 0), tf.cast(x, "bool")],
    )
    binary = m.pow, m.floormod, m.divide_no_nan, m.multiply_no_nan, m.maximum, m.not_equal
    binary += m.xdivy, m.xlogy, m.xlog1py

    def model(x, y):
        extremes = tf.argmax(pairs := tf.stack([x, y]), 0), tf.argmin(pairs, 0)
        return [f(x) for f in unary], [f(x, y) for f in binary], extremes

    pair = optimized(export(tmp_path, model, {"x": spec(None, 12), "y": spec(None, 12)}))
    values = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 3, 100, -100, np.inf, -np.inf, np.nan])
    pair.assert_fused(dict(zip("xy", np.meshgrid(values, values), strict=True)))


@pytest.mark.parametrize(
    "model",
    [
        lambda x, ids: tf.gather(x @ W, ids, batch_dims=1),
        lambda x, ids: tf.gather_nd(x @ W, ids[:, :2]),
        lambda x, ids: tf.reverse_sequence((x @ W)[:, :2], ids[:, 1], 1, 0),
        lambda x, ids: tf.math.unsorted_segment_sum(x @ W, ids, 3),
        lambda x, ids: tf.math.bincount(ids, (x @ W)[..., 0], minlength=3, maxlength=3, axis=-1),
    ],
)
def test_an_id_out_of_range_does_not_reach_its_neighbours(model, tmp_path):
    specs = {"x": spec(None, 3, 12), "ids": spec(None, 3, dtype=tf.int64)}
    good = {"x": floats(4, 3, 12), "ids": np.ones((4, 3), np.int64)}
    pair, outcomes = optimized(export(tmp_path, model, specs, TRACKED), good), []
    pair.assert_fused(good)
    for bad in -1, 3, 2**32:
        good["ids"][1, 1] = bad
        outcomes.append(assert_same_outcome(pair, good))
    assert not all(outcomes)


def test_sizes_that_turn_out_to_be_one_broadcast(tmp_path):
    def model(user, item):
        return [nn.relu(user @ W) * (item @ W), user @ W]

    pair = optimized(export(tmp_path, model, {"user": spec(None, 12), "item": spec(None, 12)}, [W]))
    for users, items in (1, 40), (40, 1), (40, 40), (1, 0), (1, 1):
        pair.assert_fused({"user": floats(users, 12), "item": floats(items, 12, seed=1)})
    with pytest.raises(tf.errors.InvalidArgumentError, match="Incompatible shapes"):
        pair.fast({"user": floats(2, 12), "item": floats(3, 12)})


def test_a_region_is_cut_around_a_node_that_stays(tmp_path):
    def model(x):
        hidden = nn.relu(x @ SQUARE)
        return (tf.atan(hidden) + hidden) @ W

    pair = optimized(export(tmp_path, model, {"x": spec(None, 12)}, TRACKED))
    pair.assert_fused({"x": floats(9, 12)}, regions=2, leaving=["Atan"])
    assert pair.report.left[0].reason == "there is no kernel for this op"


@pytest.mark.parametrize(
    ("op", "reason", "model"),
    [
        ("MatMul", "float64", lambda x: (y := tf.cast(x, "float64")) @ tf.transpose(y)),
        ("Mul", "bfloat16", lambda x: tf.cast(tf.round(x), "bfloat16") * 1.7),
        (
            "BiasAdd",
            "data_format",
            lambda x: nn.bias_add(x[..., None] * x[:, None], CHANNELS[0], "NCHW"),
        ),
        ("FusedBatchNormV3", "training", lambda x: training(tf.reshape(x, [-1, 3, 4, 1]), "NCHW")),
        ("FusedBatchNormV3", "training", lambda x: training(x[None, None], "NHWC")),
        ("FloorDiv", "divisor", lambda x: tf.cast(x, "int32") // -3),
    ],
)
def test_what_a_rule_does_not_handle_stays_with_its_reason(op, reason, model, tmp_path):
    pair = optimized(export(tmp_path, lambda x: model(x @ SQUARE), {"x": spec(None, 12)}, TRACKED))
    pair.assert_agree({"x": floats(5, 12)})
    assert any(stay.op == op and reason in stay.reason for stay in pair.report.left)


def test_distinct_ids_that_show_in_a_result_stay_distinct(tmp_path):
    def model(ids):
        distinct, places = tf.unique(ids)
        rows = tf.gather(TABLE, distinct)
        return [tf.gather(y, places) @ W for y in (rows, rows - tf.reduce_mean(rows, 0))], rows

    given = {"ids": np.array([7, 3, 7, 7, 9, 3])}
    pair = optimized(export(tmp_path, model, {"ids": spec(None, dtype=tf.int64)}, TRACKED), given)
    pair.assert_fused(given)


def test_nan_passes_through_a_fused_relu(tmp_path):
    pair = optimized(
        export(tmp_path, lambda x: nn.relu(x @ W + BIAS), {"x": spec(None, 12)}, TRACKED)
    )
    x = floats(8, 12)
    x[3, 5] = np.nan
    (y,) = pair.fast({"x": x})
    assert np.isnan(y[3]).all() and not np.isnan(np.delete(y, 3, 0)).any()
