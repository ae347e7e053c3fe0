"""Loops, branches, attention and top-k: one op, at every length."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from support.arrays import floats
from support.cases.case import random_ids
from support.models import assert_same_outcome, export, optimized, spec, v1, variable

SIZES = (5, 9), (1, 1), (1, 30), (70, 12)
PADDED = {"x": spec(None, None, 8), "lengths": spec(None, dtype=tf.int32)}


def padded(rows, length):
    return {"x": floats(rows, length, 8), "lengths": random_ids(length + 1, rows, dtype=np.int32)}


def assert_fused_at_every_length(path, request=padded):
    pair = optimized(path, request(*SIZES[0]))
    for sizes in SIZES:
        pair.assert_fused(request(*sizes))
    for sizes in (3, 0), (0, 4):
        try:
            pair.stock(request(*sizes))
        except tf.errors.OpError as error:
            with pytest.raises(type(error)):
                pair.fast(request(*sizes))
        else:
            pair.assert_agree(request(*sizes))
    return pair


@pytest.mark.parametrize(
    "layer",
    [
        lambda: keras.layers.GRU(12),
        lambda: keras.layers.LSTM(7, return_sequences=True, return_state=True),
        lambda: keras.layers.Bidirectional(keras.layers.GRU(5, return_sequences=True)),
        lambda: keras.layers.SimpleRNN(4, go_backwards=True),
    ],
)
def test_keras_layers_with_a_mask_that_has_holes(tmp_path, layer):
    keras.utils.set_random_seed(0)
    rnn = layer()
    rnn.build((None, None, 8))

    def function(x, lengths):
        return rnn(x, mask=tf.sequence_mask(lengths, tf.shape(x)[1]) & (x[:, :, 0] > -1))

    assert_fused_at_every_length(export(tmp_path, function, PADDED, [w.value for w in rnn.weights]))


def attentive_gru(x, lengths, gates, fresh):
    """AUGRU, written as `dynamic_rnn` runs a cell."""
    steps = tf.transpose(x, [1, 0, 2])
    count = tf.shape(steps)[0]
    inputs = tf.TensorArray(tf.float32, count, element_shape=[None, 8]).unstack(steps)

    def step(t, h, written):
        given = inputs.read(t)
        reset, update = tf.split(tf.sigmoid(tf.concat([given, h], 1) @ gates), 2, 1)
        update *= tf.sigmoid(given[:, :1])
        new = (1 - update) * h + update * tf.tanh(tf.concat([given, reset * h], 1) @ fresh)
        output = v1.where(t >= lengths, tf.zeros_like(new), new)
        return t + 1, v1.where(t >= lengths, h, new), written.write(t, output)

    first = (
        0,
        tf.zeros([tf.shape(x)[0], 6]),
        tf.TensorArray(tf.float32, count, element_shape=[None, 6]),
    )
    _, last, written = tf.while_loop(lambda t, *_: t < count, step, first)
    return [last, tf.transpose(written.stack(), [1, 0, 2])]


def test_a_custom_cell_in_a_while(tmp_path):
    weights = variable(14, 12), variable(14, 6)
    path = export(tmp_path, lambda x, lengths: attentive_gru(x, lengths, *weights), PADDED, weights)
    assert_fused_at_every_length(path)


def test_a_custom_cell_in_frames(tmp_path):
    v1.disable_control_flow_v2()
    try:
        with v1.Session(graph=tf.Graph()) as session:
            inputs = {name: v1.placeholder(each.dtype, each.shape) for name, each in PADDED.items()}
            weights = (v1.Variable(floats(14, n) / 4, use_resource=False) for n in (12, 6))
            last, steps = attentive_gru(*inputs.values(), *weights)
            assert "Enter" in {op.type for op in session.graph.get_operations()}
            session.run(v1.global_variables_initializer())
            outputs = {"last": last, "steps": steps}
            v1.saved_model.simple_save(session, str(tmp_path / "model"), inputs, outputs)
    finally:
        v1.enable_control_flow_v2()
    assert_fused_at_every_length(tmp_path / "model")


def test_a_loop_whose_rows_mix_stays_with_its_reason(tmp_path):
    def function(x, lengths):
        def step(t, h):
            return t + 1, tf.tanh(h + tf.reduce_mean(h, 0) + x[:, t])

        return tf.while_loop(lambda t, _: t < tf.shape(x)[1], step, (0, x[:, 0] * 2))[1]

    pair = optimized(export(tmp_path, function, PADDED), padded(4, 5))
    pair.assert_agree(padded(7, 3))
    assert any("While" in stay.op and stay.reason for stay in pair.report.left)


def test_a_cheap_if_is_a_select(tmp_path):
    def function(x, lengths):
        return tf.cond(tf.reduce_max(lengths) > 3, lambda: tf.nn.relu(x), lambda: x * 2) + 1

    pair = optimized(export(tmp_path, function, PADDED), padded(4, 5))
    for longest in 3, 4:
        pair.assert_fused(padded(2, 5) | {"lengths": np.int32([0, longest])})


def test_an_if_that_guards_a_lookup_raises_nothing(tmp_path):
    table = variable(4, 3)

    def function(x, lengths):
        zeros = tf.zeros([tf.size(lengths), 3])
        return (
            tf.cond(tf.reduce_max(lengths) < 4, lambda: tf.gather(table, lengths), lambda: zeros)
            + 1
        )

    pair = optimized(export(tmp_path, function, PADDED, [table]), padded(4, 3))
    for longest in 3, 9:
        pair.assert_agree(padded(2, 5) | {"lengths": np.int32([0, longest])})


@pytest.mark.parametrize("causal", [False, True])
def test_keras_attention_with_rows_that_hide_every_key(tmp_path, causal):
    keras.utils.set_random_seed(0)
    layer = keras.layers.MultiHeadAttention(2, 4)
    layer(floats(1, 2, 8), floats(1, 2, 8))

    def function(x, lengths):
        seen = tf.sequence_mask(lengths, tf.shape(x)[1])[:, None]
        return layer(x, x, attention_mask=seen, use_causal_mask=causal)

    assert_fused_at_every_length(
        export(tmp_path, function, PADDED, [w.value for w in layer.weights])
    )


@pytest.mark.parametrize("k", [1, 100, 3000])
def test_top_k_of_a_product_has_tensorflows_order(tmp_path, k):
    catalogue = tf.Variable(np.round(floats(3000, 4) * 2))

    def function(x):
        return list(tf.math.top_k(tf.matmul(x, catalogue, transpose_b=True), k))

    request = {"x": np.round(floats(9, 4) * 2)}
    pair = optimized(export(tmp_path, function, {"x": spec(None, 4)}, [catalogue]), request)
    pair.assert_fused(request)
    request["x"][2, 1] = np.nan
    assert assert_same_outcome(pair, request)
