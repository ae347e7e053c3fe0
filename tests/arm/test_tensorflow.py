"""A model optimized on this machine, served through the op in AArch64 TensorFlow."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import pengdnn.tensorflow
from arm.emulator import CPUS, run_python
from support.arrays import assert_close, floats
from support.features import WORDS, example, words

ROWS, FIELDS, WIDTH, DENSE = 200, 6, 10, 3
BATCHES = (1, 7, 300)


class Ranker(tf.Module):
    def __init__(self):
        self.table = tf.Variable(floats(ROWS, WIDTH))
        self.hidden = tf.Variable(floats(FIELDS * WIDTH + DENSE, 75) / 8)
        self.bias = tf.Variable(floats(75))
        self.head = tf.Variable(floats(75, 1) / 8)

    @tf.function(
        input_signature=[tf.TensorSpec([None, FIELDS], tf.int64), tf.TensorSpec([None, DENSE])]
    )
    def serve(self, ids, dense):
        fields = tf.gather(self.table, ids)
        x = tf.concat([tf.reshape(fields, [-1, FIELDS * WIDTH]), dense], 1)
        x = tf.nn.relu(x @ self.hidden + self.bias)
        pairs = tf.reduce_mean(tf.square(tf.reduce_mean(fields, 1)), 1, keepdims=True)
        return {"score": tf.sigmoid(x @ self.head + pairs), "mix": tf.nn.softmax(x)}


@pytest.fixture(scope="module")
def optimized(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("models"), Ranker()
    tf.saved_model.save(model, str(folder / "stock"), signatures=model.serve)
    command = [sys.executable, "-m", "pengdnn", "optimize", folder / "stock", "-o", folder / "fast"]
    subprocess.run([*command, "--target", "kunpeng920,kunpeng950,avx2"], check=True)
    return folder / "fast"


def assert_served(target, model, folder, expected):
    # The package builds its op as on any first use. The compiler that it starts is not emulated.
    script = Path(__file__).with_name("serve_model.py")
    process = run_python(
        CPUS[target], script, model, folder, CXX="aarch64-linux-gnu-g++", PENGDNN_VERBOSE="1"
    )
    assert process.returncode == 0, process.stderr
    assert process.stderr.count(f"ran a program for {target} ") >= len(expected)
    for number, outputs in expected.items():
        reply = np.load(folder / f"reply-{number}.npz")
        for name, wanted in outputs.items():
            check = assert_close if wanted.dtype.is_floating else np.testing.assert_array_equal
            check(reply[name], wanted.numpy())


@pytest.mark.parametrize("target", ["kunpeng920", "kunpeng950"])
def test_agrees_with_stock_tensorflow(target, optimized, tmp_path):
    stock, random, expected = Ranker(), np.random.default_rng(0), {}
    for batch in BATCHES:
        request = {"ids": random.integers(0, ROWS, (batch, FIELDS)), "dense": floats(batch, DENSE)}
        np.savez(tmp_path / f"request-{batch}.npz", **request)
        expected[batch] = stock.serve(**request)
    assert_served(target, optimized, tmp_path, expected)


class Features(tf.Module):
    """Every kind of function that works on bytes, and the kernels that read its lists."""

    SCHEMA = ((b"tags", ("bytes", None)), (b"ids", ("int", None)), (b"x", ("float", 2)))

    def __init__(self):
        pairs = tf.lookup.KeyValueTensorInitializer(WORDS, np.arange(len(WORDS)))
        self.vocabulary = tf.lookup.StaticVocabularyTable(pairs, ROWS - len(WORDS))
        self.table = tf.Variable(floats(ROWS, WIDTH))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)] * 2)
    def serve(self, records, text):
        features = {"tags": tf.io.VarLenFeature(tf.string), "ids": tf.io.VarLenFeature(tf.int64)}
        features["x"] = tf.io.FixedLenFeature([2], tf.float32, [0.0, 1.0])
        parsed, tokens = tf.io.parse_example(records, features), tf.strings.split(text, "e")
        crosses = tf.sparse.cross_hashed([parsed["tags"], parsed["ids"]], ROWS)
        lists = self.vocabulary.lookup(parsed["tags"]), crosses
        rows = [tf.nn.safe_embedding_lookup_sparse(self.table, ids) for ids in lists]
        return {
            "rows": tf.concat([*rows, parsed["x"]], 1),
            "fast": tf.strings.to_hash_bucket_fast(tokens, 2**61).to_tensor(),
            "salted": tf.strings.to_hash_bucket_strong(text, 2**61, [1, 2]),
        }


def test_features_agree_with_stock_tensorflow(tmp_path):
    rng, stock, schema = np.random.default_rng(0), Features(), dict(Features.SCHEMA)
    records = np.array([example(rng, schema) for _ in range(100)], object)
    np.savez(file := tmp_path / "request-0.npz", records=records, text=words(rng, 100))
    tf.saved_model.save(stock, str(tmp_path / "stock"), signatures=stock.serve)
    paths = tmp_path / "stock", tmp_path / "fast"
    report = pengdnn.tensorflow.optimize(*paths, inputs=file, targets=["kunpeng950"])
    assert not report.left
    assert_served("kunpeng950", paths[1], tmp_path, {0: stock.serve(**np.load(file, None, True))})
