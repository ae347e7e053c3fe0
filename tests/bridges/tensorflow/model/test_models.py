"""Whole SavedModels: loaders, signatures, state, tables, assets and control flow."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import pengdnn.tensorflow
from support.arrays import floats
from support.models import (
    Loaded,
    assert_same,
    export,
    optimized,
    spec,
    v1,
    variable,
)

X = {"x": floats(9, 12)}
SPECS = {"x": spec(None, 12)}


def test_keras_export_loads_both_ways(tmp_path):
    ids, numbers = keras.Input((), dtype="int64", name="ids"), keras.Input((5,), name="numbers")
    x = keras.layers.Concatenate()([keras.layers.Embedding(30, 8)(ids), numbers])
    x = keras.layers.BatchNormalization()(keras.layers.Dense(24, "gelu")(x))
    model = keras.Model({"ids": ids, "numbers": numbers}, keras.layers.Dense(1, "sigmoid")(x))
    model.export(tmp_path / "keras", verbose=False)
    pair = optimized(tmp_path / "keras")

    request = {"ids": np.array([0, 29, -1, 7]), "numbers": floats(4, 5)}  # -1 is Keras's last row.
    expected = pair.assert_fused(request)
    loaded = tf.saved_model.load(pair.path)
    assert set(loaded.signatures) == {"serve", "serving_default"}
    for signature in loaded.signatures.values():
        assert "PengDnnRegion" in str(signature.graph.as_graph_def())
        assert_same(signature(**{k: tf.constant(v) for k, v in request.items()}).values(), expected)
    assert_same([loaded.serve(request)], expected)


def test_regions_grow_across_nested_functions(tmp_path):
    table, w = variable(50, 12), variable(12, 12)
    lookup = tf.function(lambda ids: tf.gather(table, ids))
    layer = tf.function(lambda x: tf.nn.relu(x @ w))
    tower = tf.function(lambda x: layer(layer(x)))
    specs = {"ids": spec(None, dtype=tf.int32)}
    pair = optimized(export(tmp_path, lambda ids: tower(lookup(ids)), specs, [table, w]))
    pair.assert_fused({"ids": np.arange(50, dtype=np.int32)})


def test_a_keras_sequence_model_is_one_region(tmp_path):
    layers, history = keras.layers, keras.Input((5,), dtype="int32", name="history")
    x = layers.Embedding(30, 8, mask_zero=True)(history)
    x = layers.LayerNormalization()(layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    y = layers.GRU(6, go_backwards=True)(layers.LSTM(8, return_sequences=True)(x))
    keras.Model({"history": history}, y).export(tmp_path / "keras", verbose=False)
    ids = np.int32([[3, 9, 4, 0, 0], [0, 0, 0, 0, 0], [7, 0, 29, 1, 2]])
    optimized(tmp_path / "keras").assert_fused({"history": ids})


@pytest.mark.parametrize("why", ["its end", "a node", "an effect"])
def test_a_loop_that_cannot_fuse_stays_whole(why, tmp_path):
    w, runs = variable(12, 12), tf.Variable(0.0)

    def step(i, x):
        x += runs.assign_add(0.1) if why == "an effect" else 0
        return i + 1, (tf.atan if why == "a node" else tf.tanh)(x @ w)

    def model(x):
        def goes_on(i, x):
            return (i < 3) & (tf.reduce_sum(x) < 2) if why == "its end" else i < 3

        return tf.while_loop(goes_on, step, (0, x @ w))[1]

    pair = optimized(export(tmp_path, model, SPECS, [w, runs]))
    for batch in 2, 5:
        pair.assert_agree({"x": floats(batch, 12)})
    assert "While" in {stay.op for stay in pair.report.left}


def test_a_function_that_a_branch_also_calls_assumes_no_argument(tmp_path):
    with tf.Graph().as_default():
        layer = tf.function(lambda x, scale: tf.tanh(tf.sigmoid(x * scale) + 1) * x)
        x = v1.placeholder(tf.float32, (None, 12))
        other = tf.cond(x[0, 0] < 100, lambda: layer(x, tf.constant(3.0)), lambda: x)
        io = {"x": x}, {"y": layer(x, tf.constant(2.0)), "other": other}
        source = save_v1(tmp_path / "tf1", {"serving_default": io})
    pair = optimized(source)
    pair.assert_agree(X)
    assert pair.report.regions


def test_a_function_for_xla_is_left_whole(tmp_path):
    w = variable(12, 12)
    compiled = tf.function(lambda x: tf.nn.relu(x @ w), jit_compile=True)
    pair = optimized(export(tmp_path, lambda x: compiled(x @ w), SPECS, [w]))
    pair.assert_fused(X, leaving=["StatefulPartitionedCall"])


def test_tables_and_assets_survive(tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("red\ngreen\nblue\n")
    lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    vocabulary, table, w = tf.lookup.StaticHashTable(lines, 3), variable(4, 6), variable(6, 2)

    def model(word):
        return tf.gather(table, vocabulary.lookup(word)) @ w

    source = export(tmp_path, model, {"word": spec(None, dtype=tf.string)}, [vocabulary, table, w])
    words.unlink()
    (source / "assets.extra").mkdir()
    (source / "assets.extra/note").write_text("kept")
    pair = optimized(source)
    request = {"word": np.array([b"blue", b"pink", b"red"], object)}
    (y,) = pair.assert_fused(request)
    assert_same([y], [table.numpy()[[2, 3, 0]] @ w.numpy()])
    assert_same(
        tf.saved_model.load(pair.path).signatures["serving_default"](**request).values(), [y]
    )
    assert (pair.path / "assets.extra/note").read_text() == "kept"
    assert tf.saved_model.experimental.read_fingerprint(str(pair.path)).saved_model_checksum


def test_variables_that_a_signature_writes_are_read_live(tmp_path):
    table, w = variable(20, 12), variable(12, 5)

    def update(step):
        table.scatter_add(tf.IndexedSlices(tf.fill([1, 12], step), [3]))
        return w.assign_add(tf.fill([12, 5], step))

    specs, writer = {"ids": spec(None, dtype=tf.int64)}, (update, {"step": spec()})
    source = export(
        tmp_path, lambda ids: tf.gather(table, ids) @ w, specs, [table, w], update=writer
    )
    pair, request = optimized(source), {"ids": np.array([3, 4])}
    (before,) = pair.assert_agree(request)
    pair.assert_agree({"step": 0.5}, "update")
    (after,) = pair.assert_agree(request)
    assert not np.allclose(before, after)
    assert pair.fast.executed_ops(request)["PengDnnRegion"] == 1


def test_reads_and_writes_keep_their_order(tmp_path):
    table, w = variable(20, 12), variable(12, 12)

    def model(ids):
        before = tf.gather(table, ids) @ w
        table.assign(table * 0.5 + 1)
        return before + tf.gather(table, ids) @ w

    pair = optimized(export(tmp_path, model, {"ids": spec(None, dtype=tf.int64)}, [table, w]))
    results = [pair.assert_agree({"ids": np.arange(20)})[0] for _ in range(3)]
    assert not np.allclose(results[0], results[1])
    assert pair.fast.executed_ops({"ids": [1]})["PengDnnRegion"] == 2


def test_weights_assigned_after_loading_are_packed_again(tmp_path):
    w = variable(12, 20)
    pair = optimized(export(tmp_path, lambda x: x @ w, SPECS, [w]))
    loaded = tf.saved_model.load(pair.path)
    serve, (weights,) = loaded.signatures["serving_default"], loaded.tracked
    for change in (
        lambda: None,
        lambda: weights.assign(weights * 3),
        lambda: weights.assign_add(w),
    ):
        change()
        assert_same(serve(**X).values(), [X["x"] @ weights.numpy()])


def test_an_assertion_still_guards(tmp_path):
    w = variable(12, 5)

    @tf.function
    def checked(x):
        tf.debugging.assert_less(tf.reduce_max(x @ w), 100.0, "too large")
        return x

    pair = optimized(export(tmp_path, lambda x: tf.nn.relu(checked(x) @ w), SPECS, [w]))
    pair.assert_agree(X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="too large"):
        pair.fast({"x": 1e4 * X["x"]})


def test_an_unused_lookup_fails_no_request_that_stock_serves(tmp_path):
    table, w = variable(20, 12), variable(12, 5)

    def model(x, ids):
        tf.gather(table, ids)
        return x @ w

    pair = optimized(
        export(tmp_path, model, SPECS | {"ids": spec(None, dtype=tf.int64)}, [table, w])
    )
    pair.assert_fused(X | {"ids": [20]})


def save_v1(path, signatures):
    """Each signature is a pair of dicts of tensors."""
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(path))
        definitions = {n: v1.saved_model.predict_signature_def(*io) for n, io in signatures.items()}
        builder.add_meta_graph_and_variables(
            session, ["serve"], definitions, strip_default_attrs=True
        )
        builder.save()
    return path


@pytest.mark.parametrize("use_resource", [False, True])
def test_tf1_signatures_keep_their_own_feeds(use_resource, tmp_path):
    with tf.Graph().as_default(), v1.variable_scope("model", use_resource=use_resource):
        x, other = (v1.placeholder(tf.float32, (None, 12)) for _ in range(2))
        w1, w2 = v1.get_variable("w1", (12, 12)), v1.get_variable("w2", (12, 3))
        hidden = tf.nn.relu(x @ w1)
        score = tf.nn.softmax((hidden * other) @ w2)
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(score**2))
        signatures = {
            "serving_default": ({"x": x, "other": other}, {"score": score}),
            "embed": ({"x": x}, {"hidden": hidden}),
            "head": ({"hidden": hidden, "other": other}, {"score": score}),
        }
        source = save_v1(tmp_path / "tf1", signatures)
    pair = optimized(source)
    both = X | {"other": floats(9, 12, seed=1)}
    expected = pair.assert_fused(both, regions=2, leaving=["Relu"])
    pair.assert_agree(X, "embed")
    pair.assert_agree({"hidden": X["x"], "other": both["other"]}, "head")
    serve = tf.saved_model.load(pair.path).signatures["serving_default"]
    assert_same(serve(**{k: tf.constant(v) for k, v in both.items()}).values(), expected)


def test_tf1_branches_and_loops_stay_apart(tmp_path):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default():
            x, flag = v1.placeholder(tf.float32, (None, 12)), v1.placeholder(tf.bool, ())
            w = v1.get_variable("w", (12, 12), use_resource=False)
            first = tf.tanh(x @ w)
            y = v1.cond(flag, lambda: tf.nn.relu(first @ w), lambda: tf.sigmoid(first @ w + 1))
            _, y = v1.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h @ w)), (0, y))
            io = {"x": x, "flag": flag}, {"y": y @ w + first}
            source = save_v1(tmp_path / "tf1", {"serving_default": io})
    finally:
        v1.enable_control_flow_v2()
    pair = optimized(source)
    results = [pair.assert_agree(X | {"flag": flag})[0] for flag in (True, False)]
    assert not np.allclose(*results)
    assert pair.fast.executed_ops(X | {"flag": True})["PengDnnRegion"] >= 3


def test_frozen_weights_are_inputs_and_not_code(tmp_path):
    w = tf.constant(floats(300, 400))
    pair = optimized(export(tmp_path, lambda x: tf.nn.relu(x @ w / 20), {"x": spec(None, 300)}))
    pair.assert_fused({"x": floats(7, 300)})


def test_optimizing_twice_is_harmless(tmp_path):
    w = variable(12, 5)
    once = optimized(export(tmp_path, lambda x: tf.nn.relu(x @ w), SPECS, [w]))
    assert pengdnn.tensorflow.optimize(once.path, tmp_path / "twice").regions == 0
    assert_same(Loaded(tmp_path / "twice")(X), once.stock(X))


def test_weights_are_packed_once_for_all_signatures(tmp_path):
    w = variable(12, 40)
    other = (lambda x: tf.sigmoid(x @ w), SPECS)
    pair = optimized(export(tmp_path, lambda x: [x @ w, tf.tanh(x @ w)], SPECS, [w], other=other))
    script = f"""
import numpy as np, tensorflow as tf, pengdnn.tensorflow
session = tf.compat.v1.Session(graph=tf.Graph())
graph = tf.compat.v1.saved_model.load(session, ["serve"], {str(pair.path)!r})
for signature in graph.signature_def.values():
    for output in signature.outputs.values() if signature.inputs else ():
        session.run(output.name, {{signature.inputs["x"].name: np.ones((2, 12))}})
"""
    command = ["env", "PENGDNN_VERBOSE=1", sys.executable, "-c", script]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert (log.count("pengdnn: prepared"), log.count("pengdnn: ran")) == (1, 3)
