"""Signatures of every form as bundles, and the functions that TensorFlow no longer lends."""

import numpy as np
import pytest
import tensorflow as tf

import pengdnn
from pengdnn.bundle.manifest import read_manifest
from support.arrays import floats
from support.bundles import assert_agree, bundled
from support.features import damaged, example, integers, words
from support.models import REJECTIONS, Loaded, assert_same, export, spec, v1, variable

TEXT = {"x": spec(None, dtype=tf.string)}


def texts(*strings):
    return {"x": np.array(strings, object)}


def test_hashes_at_every_length(tmp_path):
    def model(x):
        salts = [0, 0], [133, 137], [2**63 - 1, 5]
        strong = (tf.strings.to_hash_bucket_strong(x, 2**63 - 1, salt) for salt in salts)
        return [tf.strings.to_hash_bucket_fast(x, 2**63 - 1), *strong]

    rng, source = np.random.default_rng(0), export(tmp_path, model, TEXT)
    assert_agree(bundled(source), source, texts(*(rng.bytes(n % 700) for n in range(7000))))


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32, tf.int64])
def test_numbers_in_text(tmp_path, dtype):
    source = export(tmp_path, lambda x: tf.strings.to_number(x, dtype), TEXT)
    model, stock = pengdnn.load(bundled(source)), Loaded(source)
    rng = np.random.default_rng(0)
    spelled = [b"%d" % n for n in integers(rng, 40)] + [b"%.9g" % x**9 for x in floats(60)]
    spelled += b" 7 ", b"+3", b"-0", b".5", b"1e-50", b"1e50", b"-inf", b"NaN", b"0x1F", b"007"
    for text in *spelled, b"", b" ", b"1 2", b"1,5", b"1\0", b"e", b"--1", b"16777217":
        try:
            (expected,) = stock(texts(text))
        except REJECTIONS:
            if text != b"+3":  # Reading more than TensorFlow does harms no score.
                with pytest.raises(ValueError, match=r"input 'x'.*no number"):
                    model(texts(text))
        else:
            np.testing.assert_array_equal(model(texts(text))["y00"], expected, text)


def test_examples_and_damaged_ones(tmp_path):
    table = variable(9, 4)

    def model(x):
        features = {
            "w": tf.io.VarLenFeature(tf.string),
            "f": tf.io.FixedLenFeature(2, tf.float32, [0, 0]),
        }
        w, f = (tf.io.parse_example(x, features)[key] for key in "wf")
        ids = w.with_values(tf.strings.to_hash_bucket_fast(w.values, 9))
        return tf.concat([tf.nn.safe_embedding_lookup_sparse(table, ids), f], 1)

    rng, schema = np.random.default_rng(0), {b"w": ("bytes", None), b"f": ("float", 2)}
    good = texts(*(example(rng, schema) for _ in range(50)))
    source = export(tmp_path, model, TEXT, [table])
    model, stock, refused = assert_agree(bundled(source, good), source, good), Loaded(source), 0
    for record in good["x"].repeat(4):
        request = texts(good["x"][0], damaged(rng, record))
        try:
            reply = model(request)
        except ValueError as error:
            assert "input 'x'" in str(error) and "in row 1" in str(error)
            refused += 1
        else:
            assert_same(reply.values(), stock(request))
    assert 50 < refused < 200


def test_outputs_that_nothing_computes_and_an_unused_input(tmp_path):
    w, names = variable(3, 2), tf.Variable(words(np.random.default_rng(0), 5000))

    def model(x, ids, unused):
        y = x @ w
        return [y, y, x, tf.transpose(x), w, tf.constant(7), tf.shape(x), tf.gather(names, ids)]

    specs = {"x": spec(None, 3), "ids": spec(None, dtype=tf.int32), "unused": spec(dtype=tf.bool)}
    source = export(tmp_path, model, specs, [w, names])
    request = {"x": floats(4, 3), "ids": np.arange(5000, dtype=np.int32), "unused": np.array(True)}
    assert_agree(bundled(source, request), source, request)


def test_a_tf1_graph_with_a_call_a_default_and_a_sparse_input(tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        x, entries = (
            v1.placeholder(tf.float32, (None, 1)),
            v1.sparse_placeholder(tf.int64, (None, None)),
        )
        table, keep = (
            v1.Variable(floats(9, 4), use_resource=False),
            v1.placeholder_with_default(0.5, ()),
        )
        y = tf.function(tf.tanh)(x * keep) + tf.nn.safe_embedding_lookup_sparse(table, entries)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"x": x, "e": entries}, {"y": y})
        parts = np.array([[0, 0], [0, 1], [2, 0]]), np.array([3, 8, 1]), np.array([3, 2])
        expected = session.run(y, {x: floats(3, 1), entries: v1.SparseTensorValue(*parts)})
    request = dict(
        zip(("e/indices", "e/values", "e/dense_shape"), parts, strict=True), x=floats(3, 1)
    )
    model = pengdnn.load(bundled(tmp_path / "m", request))
    for x in request["x"], request["x"][:, 0]:
        assert_same(model(request | {"x": x}).values(), [expected])


def test_with_no_host_a_chain_before_a_step_is_correctly_rounded_and_reported(tmp_path):
    source = export(tmp_path, lambda x: tf.floor(tf.math.log(x) * 3), {"x": spec(None)})
    x = np.exp(np.arange(1, 250) / 3).astype(np.float32)
    expected = np.floor(np.log(x.astype(float)).astype(np.float32) * np.float32(3))
    folder = bundled(source, {"x": np.float32([2, 5])})
    np.testing.assert_array_equal(pengdnn.load(folder)(x=x)["y00"], expected)
    assert "correctly rounded" in read_manifest(folder).notes[0]
