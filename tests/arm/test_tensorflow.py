"""A model optimized on this machine, served through the op in AArch64 TensorFlow."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from arm.emulator import CPUS, run_python
from support.arrays import assert_close, floats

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
    subprocess.run([*command, "--target", "kunpeng920,kunpeng920b,avx2"], check=True)
    return folder / "fast"


@pytest.mark.parametrize("target", ["kunpeng920", "kunpeng920b"])
def test_agrees_with_stock_tensorflow(target, optimized, tmp_path):
    stock, random, expected = Ranker(), np.random.default_rng(0), {}
    for batch in BATCHES:
        request = {"ids": random.integers(0, ROWS, (batch, FIELDS)), "dense": floats(batch, DENSE)}
        np.savez(tmp_path / f"request-{batch}.npz", **request)
        expected[batch] = stock.serve(**request)

    # The package builds its op as on any first use. The compiler that it starts is not emulated.
    script = Path(__file__).with_name("serve_model.py")
    process = run_python(
        CPUS[target], script, optimized, tmp_path, CXX="aarch64-linux-gnu-g++", PENGDNN_VERBOSE="1"
    )
    assert process.returncode == 0, process.stderr
    assert process.stderr.count(f"ran a program for {target} ") >= len(BATCHES)
    for batch, outputs in expected.items():
        reply = np.load(tmp_path / f"reply-{batch}.npz")
        for name, wanted in outputs.items():
            assert_close(reply[name], wanted.numpy())
