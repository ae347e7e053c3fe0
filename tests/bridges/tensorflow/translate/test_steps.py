"""Steps land on stock TensorFlow's side, and what Grappler stabilises stays stable.

Each model is checked by `optimize` on a plain request, and then asked for the awkward one.
"""

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.prepare.grappler.sight import FALLING, RISING
from support.models import as_a_function, export, optimized, spec, v1

nn, math = tf.nn, tf.math
MONOTONIC = [op for op in RISING + FALLING if op != "Neg"] + ["Negative"]
EYE = tf.Variable(np.eye(4, dtype=np.float32))
POWERS = [b**k + d for b, most in ((2, 24), (10, 7)) for k in range(most) for d in (0, -1)]
AWKWARD = np.float32(
    [
        *np.reshape(POWERS[:60], (-1, 4)),
        *np.outer(np.arange(60), [41, 49, 3600, 7]),
        *([20, 30, 25, 1], [120, 0, 1, 2], [3e-5, 1, 2, 3], [-3, -1, -2, -4], [0.2, 0.7, 0.1, 0.6]),
        *([1e20, 3e9, -3e9, 1.7e12], [-np.inf, -3.4028235e38, -np.inf, -np.inf]),
    ]
)
WITH_NAN = np.float32([[1, np.nan, 3, 2], [np.nan, 1, 3, 2], [1, 2, 3, np.nan], [4, 3, 2, 1]])


def compare(tmp_path, tails, x, rtol=0, has_layer=True):
    """Each tail gets an input of its own. Returns the ops that stayed."""
    names = [f"x{i}" for i in range(len(tails))]

    def model(**inputs):
        given = [inputs[name] @ EYE if has_layer else inputs[name] for name in names]
        return [tail(x) for tail, x in zip(tails, given, strict=True)], inputs["x0"] @ EYE

    plain = dict.fromkeys(names, np.float32([[3, 5, 700, 11]]))
    source = export(tmp_path, model, dict.fromkeys(names, spec(None, 4)), [EYE])
    pair, request = optimized(source, plain), dict.fromkeys(names, x)
    ran = pair.fast.executed_ops(request)
    assert ran["PengDnnRegion"]
    for fast, stock in (pair.fast, pair.stock), map(as_a_function, (pair.path, source)):
        for number, (new, old) in enumerate(zip(fast(request), stock(request), strict=True)):
            np.testing.assert_allclose(new, old, rtol=rtol, err_msg=f"result {number}")
    return {stay.op for stay in pair.report.left}


def floor_in_a_branch(x):
    return tf.cond(tf.size(x) > 0, lambda: tf.floor(x), lambda: x)


@pytest.mark.parametrize("has_layer", [False, True])
def test_chains_that_only_tensorflow_can_match(has_layer, tmp_path):
    tails = [
        lambda x: tf.cast(tf.floor(math.log(x) / math.log(2.0)), tf.int32),
        lambda x: tf.floor(math.log(1 + x) / 0.6931472),
        lambda x: tf.floor((tf.exp(x / 3600) - 1) * 1e6),
        lambda x: tf.floor(x * 3 / 21),
        lambda x: tf.floor(x / [41.0, 49, 3600, 7]),
        lambda x: tf.floor(1 / x * 1e8),
        lambda x: tf.round((x + 0.1) + 0.4),
        lambda x: x / tf.sqrt(tf.square(x)) >= 1,
        lambda x: tf.strings.to_hash_bucket_fast(tf.as_string(tf.sigmoid(x / 100), 8), 1000),
        lambda x: tf.argmin(tf.exp(x) - 1, 1),
        lambda x: tf.argmax(math.log(1 + x / 1e9), 1),
        lambda x: tf.argmax(x**0.5, 1),
        lambda x: tf.floor(tf.abs(x) / tf.sqrt(x) * 1e6 + tf.maximum(tf.sqrt(x), 0)),
        lambda x: math.top_k(tf.sigmoid(x), 2).indices,
        lambda x: floor_in_a_branch(math.log(x) * 1e6),
    ]
    left = compare(tmp_path, tails, AWKWARD, has_layer=has_layer)
    assert {"Log", "Sigmoid"} <= left
    assert "MatMul" not in left


def test_chains_that_fuse(tmp_path):
    tails = [
        *(lambda x, d=d: tf.floor(x / float(d)) for d in (41, 49, 3600)),
        lambda x: x // 49.0,
        lambda x: tf.raw_ops.Bucketize(input=(x - 7) / 41.0, boundaries=list(range(60))),
        lambda x: tf.sqrt(x) >= 7,
        lambda x: tf.cast(x, tf.int32),
        lambda x: tf.cast(x, tf.int64),
        lambda x: tf.argmax(tf.sigmoid(x) * 1.0, 1),
        lambda x: tf.argmax(nn.relu(nn.bias_add(x, [1.0, 0, 0, 0])), 1),
    ]
    assert not compare(tmp_path, tails, AWKWARD)


def test_a_monotonic_function_before_an_extreme(tmp_path):
    functions = [getattr(math, op.lower(), None) or getattr(nn, op.lower()) for op in MONOTONIC]
    tails = [lambda x, f=f: tf.argmax(f(x), 1) for f in functions]
    tails += [
        lambda x: tf.argmin(tf.exp(-tf.tanh(x)), 1),
        lambda x: tf.reduce_max(math.log(x - 2), 1),
        lambda x: tf.reduce_min(math.rsqrt(x - 2), 1),
        lambda x: tf.argmax(tf.reduce_max(tf.sigmoid(x)[:, :, None], 2), 1),
        lambda x: (y := tf.sigmoid(x), tf.argmax(y, 1)),
    ]
    assert "ArgMin" not in compare(tmp_path, tails, AWKWARD[:-2], 1e-5, has_layer=False)


def test_grappler_keeps_the_right_result_of_a_region_under_an_extreme(tmp_path):
    """It moves the functions that stay, and left alone would connect the region's first result."""
    turns = [np.roll(np.eye(4, dtype=np.float32), k, 1) for k in range(4)]
    tails = [lambda x, turn=turn: tf.argmax(tf.exp(x @ turn) - 1, 1) for turn in turns]
    assert "ArgMax" in compare(tmp_path, tails, AWKWARD[:-2])


def test_what_grappler_stabilises(tmp_path):
    tails = [
        lambda x: math.log(nn.softmax(x)),
        lambda x: math.log(1 + x * x),
        lambda x: tf.exp(tf.minimum(x, 9)) - 1,
        lambda x: (x + 1e7) - 1e7,
    ]
    assert compare(tmp_path, tails, AWKWARD[-7:-2], 1e-5) == {"AddV2", "Sub"}


def test_nan_is_ordered_and_compared_as_in_tensorflow(tmp_path):
    tails = [
        *(lambda x, k=k: tuple(math.top_k(x * 2 + 1, k)) for k in (1, 2, 4)),
        lambda x: tf.logical_not(x * 2 < 5),
        lambda x: tf.argmin(x, 1),
        lambda x: tf.cast(x, tf.int32),
    ]
    assert "TopKV2" not in compare(tmp_path, tails, WITH_NAN, has_layer=False)


def test_a_tf1_output_node_is_not_rewritten(tmp_path):
    """Grappler spares a node that is fetched by name, and rewrites the same node elsewhere."""
    tails = [
        lambda x: tf.argmax(tf.sigmoid(x), 1),
        lambda x: tf.reduce_max(math.log(x - 2), 1),
        lambda x: tf.logical_not(x < 5),
        lambda x: math.log(nn.softmax(x)),
        lambda x: tf.floor(x / 41),
    ]
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 4])
        results = [
            ending(tail(x @ v1.Variable(np.eye(4, dtype=np.float32))))
            for tail in tails
            for ending in (lambda y: y, tf.identity)
        ]
        session.run(v1.global_variables_initializer())
        outputs = {f"y{i}": y for i, y in enumerate(results)}
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, outputs)
    pair = optimized(tmp_path / "model", {"x": np.float32([[3, 5, 700, 11]])})
    request = {"x": np.vstack([AWKWARD[:-2], WITH_NAN])}
    pair.assert_agree(request)
    assert pair.fast.executed_ops(request)["PengDnnRegion"]


def test_arithmetic_on_a_size_wraps(tmp_path):
    def size(x):
        return tf.shape(x)[0]

    salts = [
        lambda x: size(x) * 1_000_003 % 97,
        lambda x: size(x) * 970_000 % 97,
        lambda x: size(x) * 1_000_003 // 7,
        lambda x: size(x) * 1_000_003,
        lambda x: tf.maximum(size(x) * 1_000_003, 5),
        lambda x: size(x) * size(x) * size(x) % 11,
        lambda x: tf.reduce_prod(tf.shape(x) * 30_000) % 11,
        lambda x: tf.cast(tf.cast(size(x), tf.int64) * 2**21, tf.int32) // 3,
        lambda x: tf.cast(size(x), tf.int64) * 0x1E3779B97F4A7C15 * 31 % 97,
    ]
    tails = [
        lambda x, salt=salt: (tf.cast(x, tf.int64) * 3 + tf.cast(salt(x), tf.int64)) % 1000
        for salt in salts
    ]
    tails.append(lambda x: x[:, size(x) * 1_000_003 % 4] * 2 + 1)
    x = np.arange(12_000, dtype=np.float32).reshape(3000, 4)
    assert compare(tmp_path, tails, x) <= {"StridedSlice", "Pack"}
