"""Seeded random graphs of supported and unsupported ops: the same results, shapes and errors."""

import os
import random

import numpy as np
import pytest
import tensorflow as tf

from support.effort import examples
from support.models import assert_same_outcome, export, optimized, spec, variable

SEEDS = range(*map(int, os.environ.get("GRAPH_SEEDS", f"0:{examples(21)}").split(":")))
SPECS = {
    "a": spec(None, 12),
    "b": spec(None, 12),
    "sequence": spec(None, None, 6),
    "ids": spec(None, 3, dtype=tf.int64),
}


class Grower:
    """Each method makes a tensor from `x`, and may raise if the shapes do not suit it."""

    def __init__(self, seed, weights):
        self.rng, self.weights, self.tensors = random.Random(seed), weights, []

    def weight(self, *shape):
        return self.weights[shape]

    def axis(self, x, extra=0):
        rank = len(x.shape) + extra
        return (
            self.rng.randrange(rank)
            if self.rng.random() < 0.2
            else self.rng.randrange(min(1, rank - 1), rank)
        )

    def peer(self, x):
        return self.rng.choice([t for t in self.tensors if t.shape.is_compatible_with(x.shape)])

    def dense(self, x):
        n = self.rng.choice([1, 2, 6, 12, 40])
        y = tf.tensordot(x, self.weight(x.shape[-1], n), 1) + self.weight(n)
        return y * self.weight(n) if self.rng.random() < 0.3 else y

    def products(self, x):
        return tf.tanh(tf.matmul(x, self.peer(x), transpose_b=True) / 4)

    def unary(self, x):
        return self.rng.choice([tf.nn.relu, tf.sigmoid, tf.tanh, tf.nn.gelu, tf.abs, tf.identity])(
            x
        )

    def binary(self, x):
        other = self.rng.choice([self.peer(x), self.rng.choice(self.tensors)])
        return self.rng.choice([tf.add, tf.subtract, tf.multiply, tf.maximum])(other, x)

    def concat(self, x):
        return tf.concat([x, self.peer(x), self.peer(x)][: self.rng.randint(2, 3)], self.axis(x))

    def interact(self, x):
        y = self.peer(x)
        return self.dense(tf.concat([x, y, x - y, x * y], -1))

    def tiled(self, x):
        y = self.peer(x)
        return self.dense(
            tf.concat([tf.tile(x, [tf.shape(y)[0]] + [1] * (len(x.shape) - 1)), y], -1)
        )

    def pooled(self, x):
        mean = tf.reduce_max(x, axis := self.axis(x), keepdims=True)
        return self.dense(tf.concat([tf.broadcast_to(tf.tanh(mean), tf.shape(x)), x], -1)) * axis

    def stack(self, x):
        return tf.stack([x, self.peer(x)], self.axis(x, 1))

    def split(self, x):
        return self.rng.choice(tf.split(x, self.rng.choice([2, 3]), self.axis(x)))

    def slice(self, x):
        return x[..., self.rng.choice([slice(1, None), slice(None, None, -2), 0, None])]

    def transpose(self, x):
        return tf.transpose(x, self.rng.sample(range(len(x.shape)), len(x.shape)))

    def reshape(self, x):
        rest = [
            [-1, x.shape[-1]],
            [-1, x.shape[1:].num_elements()],
            [-1, 2, x.shape[-1] // 2],
            [-1],
        ]
        return tf.reshape(x, self.rng.choice(rest))

    def tile(self, x):
        return tf.tile(x, [self.rng.randint(1, 2) for _ in x.shape])

    def reduce(self, x):
        return tf.tanh(tf.reduce_sum(x, self.axis(x), keepdims=self.rng.random() < 0.5) / 8)

    def softmax(self, x):
        return tf.nn.softmax(x, self.axis(x))

    def shift(self, x):
        axis = self.axis(x)
        widths = [[int(a == axis), 0] for a in range(len(x.shape))]
        return tf.reverse(tf.pad(x, widths)[(slice(None),) * axis + (slice(-1),)], [self.axis(x)])

    def accumulate(self, x):
        return tf.tanh(tf.cumsum(x, self.axis(x), reverse=self.rng.random() < 0.5) / 8)

    def unsupported(self, x):
        return self.rng.choice([tf.asinh, tf.atan, lambda x: tf.math.atan2(x, 2.0)])(x)

    def grow(self, inputs):
        self.tensors = [
            *(inputs[name] for name in ("a", "b", "sequence")),
            tf.gather(self.weight(20, 4), inputs["ids"]),
        ]
        steps = [
            *(self.dense, self.dense, self.products, self.unary, self.binary, self.binary),
            *(self.concat, self.concat, self.interact, self.tiled, self.pooled, self.stack),
            *(self.split, self.slice, self.transpose, self.reshape, self.tile, self.reduce),
            *(self.softmax, self.shift, self.accumulate, self.unsupported),
        ]
        unused = []
        while len(self.tensors) < 16:
            x = self.rng.choice(self.tensors[-3:] if self.rng.random() < 0.6 else self.tensors)
            try:
                y = self.rng.choice(steps)(x)
            except (ValueError, TypeError, IndexError, KeyError):
                continue
            if y.shape.rank in range(1, 5) and sum(size is None for size in y.shape) < 3:
                self.tensors.append(y)
                unused = [t for t in unused if t is not x] + [y]
        return unused


def request(a, b, rest, length=3, bad_id=False):
    rng = np.random.default_rng([a, b, rest])
    return {
        "a": rng.standard_normal((a, 12), np.float32),
        "b": rng.standard_normal((b, 12), np.float32),
        "sequence": rng.standard_normal((rest, length, 6), np.float32),
        "ids": rng.integers(0, 20, (rest, 3)) + 20 * bad_id,
    }


@pytest.fixture(scope="module")
def weights():
    widths = (1, 2, 6, 12, 40)
    shapes = [(20, 4), *((n,) for n in widths), *((k, n) for k in range(1, 49) for n in widths)]
    return {shape: variable(*shape) for shape in shapes}


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_stock(seed, weights, tmp_path):
    for attempt in range(20):  # Until a graph accepts the plainest request.
        used = _Recording(weights)
        grown = tf.function(lambda **x: Grower(f"{seed} {attempt}", used).grow(x), autograph=False)  # noqa: B023
        try:
            grown.get_concrete_function(**SPECS)(**request(1, 1, 1, 1))
            break
        except tf.errors.InvalidArgumentError:
            continue
    pair = optimized(export(tmp_path, grown, SPECS, used.values()), request(1, 1, 1, 1))
    assert pair.fast.executed_ops(request(1, 1, 1, 1))["PengDnnRegion"] >= 1
    for sizes in (
        (1, 1, 1),
        (5, 5, 5),
        (1, 7, 7),
        (7, 1, 1),
        (2, 3, 4),
        (60, 60, 60, 2),
        (6, 6, 6, 6),
        (0, 0, 0),
        (1, 0, 0),
        (2, 2, 2, 0),
    ):
        assert_same_outcome(pair, request(*sizes))
    assert_same_outcome(pair, request(1, 1, 1, 1, bad_id=True))
    spoiled = request(5, 5, 5)
    spoiled["a"][1, 2] = spoiled["sequence"][3, 0, 4] = np.nan
    assert_same_outcome(pair, spoiled)


class _Recording(dict):
    def __init__(self, source):
        self.source = source

    def __missing__(self, key):
        return self.setdefault(key, self.source[key])
