"""A small ranking model with a pool of rows, and stock TensorFlow's score for each."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import tensorflow as tf

from support.arrays import floats
from support.models import export, optimized, spec, variable

FIELDS, WIDTH, DENSE, POOL = 4, 8, 5, 4000


@dataclass(frozen=True)
class Ranker:
    source: Path
    optimized: Path
    rows: dict
    scores: np.ndarray
    vocabulary: int

    @staticmethod
    def made_in(folder, vocabulary=1000, hidden=(32, 16), seed=0):
        widths = FIELDS * WIDTH + DENSE, *hidden, 1
        table = tf.Variable(variable(vocabulary, WIDTH, seed=seed) * vocabulary**0.5)
        *layers, head = [variable(*shape, seed=seed) for shape in pairwise(widths)]

        def score(ids, x):
            x = tf.concat([tf.reshape(tf.gather(table, ids), (-1, FIELDS * WIDTH)), x], 1)
            for w in layers:
                x = tf.nn.relu(x @ w)
            return tf.sigmoid(x @ head)

        specs = {"ids": spec(None, FIELDS, dtype=tf.int64), "x": spec(None, DENSE)}
        source = export(folder, score, specs, [table, *layers, head])
        ids = np.random.default_rng(0).integers(0, vocabulary, (POOL, FIELDS))
        rows = {"ids": ids, "x": floats(POOL, DENSE)}
        pair = optimized(source, {key: x[:32] for key, x in rows.items()})
        pair.assert_fused(rows)
        (scores,) = pair.stock(rows)
        return Ranker(source, pair.path, rows, scores, vocabulary)

    def request(self, start, count):
        return {key: x[start : start + count] for key, x in self.rows.items()}

    def assert_right(self, scores, start, count):
        expected = self.scores[start : start + count]
        assert np.shape(scores) == expected.shape
        assert np.all(np.abs(scores - expected) <= 1e-5)
