"""Lower precision: what gets narrow, what the gate keeps, and that the result still loads."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from pengdnn import PengDNNError
from pengdnn.bridges.tensorflow.check.recheck import recheck
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bridges.tensorflow.op_library import fallback_count
from pengdnn.log import verbose
from support.arrays import floats
from support.models import export, optimized, spec, v1, variable

ROWS, WIDTH = 4000, 32
SPECS = {"ids": spec(None, 2, dtype=tf.int64), "x": spec(None, 3)}


def request(batch, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((batch, 3), np.float32) * np.float32([1, 1, 3000])
    return {"ids": rng.integers(0, ROWS, (batch, 2)), "x": x}


def named(name, *shape, scale=1.0):
    return tf.Variable(variable(*shape) * scale, name=name)


def ranker(table, bias, w1, w2, w3, rounded=tf.identity):
    def score(ids, x):
        fields = tf.reshape(tf.gather(table, ids), (-1, 2 * WIDTH))
        hidden = tf.nn.relu(tf.nn.relu(rounded(tf.concat([fields, x], 1)) @ w1) @ w2)
        return tf.sigmoid(hidden @ w3 + tf.reduce_sum(tf.gather(bias, ids), 1))

    return score


def weights():
    """One input is a raw count in the thousands, with weights to match."""
    first = np.ones((2 * WIDTH + 3, 1), np.float32)
    first[-1] = 1e-3
    return [
        named("table", ROWS, WIDTH, scale=ROWS**0.5),
        named("bias", ROWS, 1, scale=10),
        named("w1", 2 * WIDTH + 3, 128, scale=first),
        named("w2", 128, 24),
        named("w3", 24, 1),
    ]


def forms(report):
    return {part.name: part.precision + "+" * part.int8_activations for part in report.parts}


def stored_bytes(folder):
    return sum(file.stat().st_size for file in (folder / "variables").iterdir())


def assert_near(pair, request, limit):
    for new, old in zip(pair.fast(request), pair.stock(request), strict=True):
        np.testing.assert_allclose(new, old, rtol=0, atol=limit)


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    tracked = weights()
    source = export(tmp_path_factory.mktemp("int8"), ranker(*tracked), SPECS, tracked)
    return source, optimized(source, request(200), precision="int8", max_error=0.03)


def test_int8_shrinks_tables_and_keeps_scores(int8):
    source, pair = int8
    assert forms(pair.report) == {"table": "int8", "bias": "f16", "w1": "int8+", "w2": "bf16"}
    assert stored_bytes(source) > 3 * stored_bytes(pair.path)
    assert 1e-4 < pair.report.max_abs_error < 0.03
    assert pair.report.outputs[0].rank_correlation > 0.999
    assert pair.fast.executed_ops(request(1))["PengDnnRegion"] == 1
    for batch in 0, 1, 7, 500:
        assert_near(pair, request(batch, seed=1), 0.03)


def test_a_row_never_affects_another_and_nothing_saturates(int8):
    _, pair = int8
    whole = request(40)
    (usual,) = pair.fast(whole)
    whole["x"][3, 0], whole["x"][5, 1], whole["x"][7, 0] = np.nan, 1e30, 12
    (scores,), (expected,) = pair.fast(whole), pair.stock(whole)
    np.testing.assert_array_equal(np.delete(scores, [3, 5, 7]), np.delete(usual, [3, 5, 7]))
    assert np.isnan(scores[3]) and scores[5] == expected[5] and abs(scores[7] - expected[7]) < 0.05


def test_a_bad_id_in_a_narrow_table_is_named(int8):
    broken = request(9)
    broken["ids"][4, 1] = ROWS
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"indices\[9\] = {ROWS} is not in"):
        int8[1].fast(broken)


def test_verify_knows_the_limit(int8, tmp_path):
    source, pair = int8
    np.savez(tmp_path / "r.npz", **request(50, seed=2))
    assert recheck(source, pair.path, [tmp_path / "r.npz"], None, None, verbose).max_error == 0.03
    with pytest.raises(PengDNNError, match="differ by more than 1e-05"):
        recheck(source, pair.path, [tmp_path / "r.npz"], None, 1e-5, verbose)
    assert json.loads((pair.path / "assets.extra/pengdnn.json").read_text())["precision"] == "int8"


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", tf.bfloat16), ("f16", tf.float16)])
def test_halves_match_a_model_with_rounded_weights(precision, dtype, tmp_path):
    tracked = weights()
    pair = optimized(
        export(tmp_path, ranker(*tracked), SPECS, tracked), request(64), precision=precision
    )
    assert set(forms(pair.report).values()) == {precision}

    def rounded(x):
        return tf.cast(tf.cast(x, dtype), tf.float32)

    narrow_inputs = [part.name for part in pair.report.parts if part.bf16_activations]
    assert narrow_inputs in ([], ["w1"])
    narrow = *map(rounded, tracked[:-1]), tracked[-1], rounded if narrow_inputs else tf.identity
    expected = ranker(*narrow)(**request(33))
    np.testing.assert_allclose(pair.fast(request(33))[0], expected, rtol=1e-4, atol=1e-6)


def test_each_table_takes_the_fewest_bits_that_it_can_afford(tmp_path):
    sizes = {"quiet": (8, 0.02), "louder": (8, 0.5), "loudest": (8, 50), "odd": (7, 0.02)}
    tracked = [named(name, ROWS, n, scale=size * ROWS**0.5) for name, (n, size) in sizes.items()]

    def model(ids, x):
        return tf.concat([tf.gather(table, ids) for table in tracked], 2)

    source = export(tmp_path, model, SPECS, tracked)
    pair = optimized(source, request(300), precision="int4", max_error=0.02)
    assert forms(pair.report) == {
        "quiet": "int4",
        "louder": "int8",
        "loudest": "f32",
        "odd": "int8",
    }
    assert {p.name: p.bytes_after // ROWS for p in pair.report.parts}["quiet"] == 5
    assert stored_bytes(pair.path) < 1.02 * sum(part.bytes_after for part in pair.report.parts)
    assert pair.fast.executed_ops(request(1))["PengDnnRegion"] == 1
    for given in request(0), request(1), request(500, seed=1):
        assert_near(pair, given, 0.02)
    misfit, before = {"ids": np.arange(15).reshape(5, 3), "x": request(5)["x"]}, fallback_count()
    with Server(source) as stock, Server(pair.path) as fast:
        new, old = (server.run("serving_default", misfit) for server in (fast, stock))
    np.testing.assert_allclose(new, old, atol=0.02)
    assert fallback_count() == before + 1


def test_sensitive_parts_stay_in_f32_or_nothing_is_written(tmp_path):
    tracked = [named("loud", ROWS, 8), named("quiet", ROWS, 8), named("a", 3, 8), named("b", 3, 8)]

    def model(ids, x):
        loud, quiet, a, b = tracked
        x = tf.minimum(x, 1)
        return 1e4 * (tf.gather(loud, ids[:, 0]) + x @ a) + tf.gather(quiet, ids[:, 1]) + x @ b

    source = export(tmp_path, model, SPECS, tracked)
    with pytest.raises(
        PengDNNError, match="no table or layer can be in bf16 within --max-error 1e-09"
    ):
        optimized(source, request(64), precision="bf16", max_error=1e-9)
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [source]
    pair = optimized(source, request(64), precision="bf16", max_error=0.02)
    assert forms(pair.report) == {"loud": "f32", "quiet": "bf16", "a": "f32", "b": "bf16"}
    assert_near(pair, request(64), 0.02)


def test_tables_that_cannot_change_say_why(tmp_path):
    tied, ranked, huge, plain = (
        named(name, ROWS, 3) for name in ("tied", "ranked", "huge", "plain")
    )
    huge[17, 1].assign(1e6)
    trained, root = named("trained", ROWS, 3), tf.Module()
    root.train = tf.function(lambda: trained.assign_add(tf.ones_like(trained)), input_signature=[])

    def model(ids, x):
        rows = tf.add_n([tf.gather(t, ids[:, 0]) for t in (tied, ranked, huge, plain, trained)])
        return rows + tf.reduce_mean(tied, 0) + tf.sort(ranked, 0)[0]

    source = export(tmp_path, model, SPECS, [tied, ranked, huge, plain, trained, root])
    parts = optimized(source, request(9), precision="f16").report.parts
    reasons = {part.name: part.reason for part in parts}
    assert reasons["plain"] == "" and "float16 cannot hold" in reasons["huge"]
    assert all("more than fused lookups" in reasons[name] for name in ("tied", "ranked"))
    assert "AssignAddVariableOp" in reasons["trained"]
    assert all(part.precision == "f32" for part in parts if part.name != "plain")


def test_a_keras_export_keeps_its_other_functions(tmp_path):
    keras.utils.set_random_seed(0)
    ids = keras.Input((), dtype="int64", name="ids")
    model = keras.Model(ids, keras.layers.Dense(5)(keras.layers.Embedding(ROWS, 16)(ids)))
    model.export(tmp_path / "model", verbose=False)
    ids = np.arange(-2, 50)
    pair = optimized(tmp_path / "model", {"ids": ids}, precision="int8")
    assert {(p.kind, p.precision) for p in pair.report.parts} == {
        ("table", "int8"),
        ("layer", "bf16"),
    }
    loaded, expected = tf.saved_model.load(pair.path), model(ids)
    assert loaded.variables[0].dtype == tf.int8
    for actual in (
        loaded.serve(ids),
        *loaded.signatures["serving_default"](ids=tf.constant(ids)).values(),
    ):
        np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize(("precision", "limit"), [("int8", 0.01), ("int4", 0.1)])
def test_a_tf1_graph_with_lookups_of_lists(precision, limit, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        ids = v1.placeholder(tf.int64, (None, 2))
        table, w = (
            tf.Variable(floats(ROWS, 16) / 8, name="table"),
            tf.Variable(floats(16, 5) / 4, name="w"),
        )
        where = tf.where(ids > 99)
        lists = tf.SparseTensor(where, tf.gather_nd(ids, where), tf.shape(ids, tf.int64))
        y = tf.nn.safe_embedding_lookup_sparse(table, lists) @ w
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "model"), {"ids": ids}, {"y": y})
    given = {"ids": request(50)["ids"]}
    pair = optimized(tmp_path / "model", given, precision=precision, max_error=limit)
    assert forms(pair.report) == {"table": precision, "w": "bf16"}
    assert_near(pair, given, limit)
    (eager,) = (
        tf.saved_model.load(pair.path)
        .signatures["serving_default"](tf.constant(given["ids"]))
        .values()
    )
    np.testing.assert_array_equal(eager, pair.fast(given)[0])


def test_the_gate_limits_every_float_type(tmp_path):
    tracked = [named(name, 3, 16, scale=30) for name in ("bfloat16", "float16", "float64")]
    tracked.append(named("float32", 3, 16, scale=1e-3))

    def model(x):
        return [tf.cast(x @ w, w.name.removesuffix(":0")) for w in tracked]

    given = {"x": floats(200, 3)}
    pair = optimized(export(tmp_path, model, {"x": SPECS["x"]}, tracked), given, precision="int8")
    assert {name for name, form in forms(pair.report).items() if form != "f32"} == {"float32"}
    assert all(change.rank_correlation > 0.999 for change in pair.report.outputs)


def test_only_a_class_that_the_scores_decide_may_change(tmp_path):
    shown, hidden = named("shown", 3, 300), named("hidden", 3, 300)

    def model(x):
        logits = x @ shown
        return [tf.nn.softmax(logits), tf.argmax(logits, 1), tf.argmax(x @ hidden, 1)]

    source = export(tmp_path, model, {"x": SPECS["x"]}, [shown, hidden])
    report = optimized(source, {"x": floats(3000, 3)}, precision="int8").report
    assert forms(report) == {"shown": "bf16", "hidden": "f32"}
    assert [change.changed > 0 for change in report.outputs] == [True, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int2"}, "unknown precision 'int2'"),
        ({"precision": "int8", "request": None}, "--inputs"),
        ({"precision": "int8", "max_error": float("nan")}, "above 0"),
        ({"max_error": 0.1}, "for a lower --precision"),
    ],
)
def test_options_that_make_no_sense(options, message, tmp_path):
    with pytest.raises(PengDNNError, match=message):
        optimized(tmp_path / "model", **{"request": request(1)} | options)
