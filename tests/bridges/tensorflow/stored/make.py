"""Writes a model in today's program format, for every later version to load and run.

    python tests/bridges/tensorflow/stored/make.py

Run it once when a new format is released. It never replaces a folder that exists.
"""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import pengdnn.tensorflow
from pengdnn.jit.program import FORMAT_VERSION

ROWS, WIDTH, BATCH = 24, 8, 19


class Ranker(tf.Module):
    """A little of all that a program describes: lookups, checks, preparations and outputs."""

    def __init__(self, random):
        shapes = (ROWS, WIDTH), (2 * WIDTH + 3, 16), (16,), (16, 1)
        self.weights = [tf.Variable(random.normal(0, 0.4, s).astype(np.float32)) for s in shapes]

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.int64), tf.TensorSpec([None, 3])])
    def serve(self, ids, x):
        table, w, bias, head = self.weights
        fields = tf.reshape(tf.gather(table, ids), [-1, 2 * WIDTH])
        hidden = tf.nn.relu(tf.concat([fields, x], 1) @ w + bias)
        return {"score": tf.sigmoid(hidden @ head), "mix": tf.nn.softmax(hidden)}


if __name__ == "__main__":
    folder, random = Path(__file__).with_name(f"format{FORMAT_VERSION}"), np.random.default_rng(0)
    folder.mkdir()
    model = Ranker(random)
    request = {
        "ids": random.integers(0, ROWS, (BATCH, 2)),
        "x": random.random((BATCH, 3), np.float32),
    }
    np.savez(folder / "request.npz", **request)
    np.savez(folder / "reply.npz", **model.serve(**request))
    with tempfile.TemporaryDirectory() as source:
        tf.saved_model.save(model, source, signatures=model.serve)
        for precision in "f32", "int8":
            pengdnn.tensorflow.optimize(
                source,
                folder / precision,
                inputs=folder / "request.npz",
                targets=["avx2", "neon"],
                precision=precision,
            )
