"""A server may join requests only where that cannot change a score."""

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.export import opened
from pengdnn.bundle.batching import why_not_batched
from support.arrays import floats
from support.models import export, spec, variable

W = variable(4, 4)
PAIR = {"a": spec(None, 4), "b": spec(None, 4)}


def obstacle(folder, model, specs, *requests):
    with opened(export(folder, model, specs, [W]), None, [], lambda _: None) as (whole, _):
        return why_not_batched(whole, requests)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: tf.nn.softmax(x @ W), ""),
        (lambda x: tf.reshape(tf.reshape(x, (-1, 2)) * [1.0, 2.0], (-1, 4)), ""),
        (lambda x: x + tf.ones((tf.shape(x)[0], 1)), ""),
        (lambda x: tf.nn.softmax(x, 0), "other rows"),
        (lambda x: x - tf.reduce_max(x), "other rows"),
        (lambda x: tf.matmul(x, x, transpose_b=True) @ x, "other rows"),
        (lambda x: tf.cumsum(x), "other rows"),
        (lambda x: x[::-1] * 2, "other rows"),
        (lambda x: x / tf.cast(tf.shape(x)[0], tf.float32), "other rows"),
        (lambda x: x + tf.cast(tf.range(tf.shape(x)[0]), tf.float32)[:, None], "other rows"),
        (lambda x: tf.reshape(tf.transpose(x), (-1, 4)) * 2, "other rows"),
        (lambda x: tf.reduce_sum(x, 0), "does not have a row"),
        (lambda x: tf.reshape(x, (-1,)) * 2, "does not have a row"),
    ],
)
def test_rows(tmp_path, model, reason):
    found = obstacle(tmp_path, model, {"x": spec(None, 4)})
    assert reason in found and bool(found) == bool(reason)


def test_inputs_that_may_broadcast(tmp_path):
    equal, shared = ({"a": floats(5, 4), "b": floats(rows, 4)} for rows in (5, 1))
    assert not obstacle(tmp_path, lambda a, b: tf.concat([a, b], 1), PAIR)
    assert not obstacle(tmp_path, lambda a, b: a + b, PAIR, equal)
    for requests in [], [equal, shared]:
        assert "do not share" in obstacle(tmp_path, lambda a, b: a + b, PAIR, *requests)
    assert "do not share" in obstacle(tmp_path, lambda a, b: a + b, PAIR | {"b": spec(4)})


def test_padding_to_the_longest_row_depends_on_the_others(tmp_path):
    def ids(x):
        return tf.strings.to_hash_bucket_fast(tf.strings.split(x, "2"), 4)

    def pooled(x):
        return tf.nn.safe_embedding_lookup_sparse(W, ids(x).to_sparse())

    def padded(x):
        return tf.reduce_mean(tf.gather(W, ids(x).to_tensor()), 1)

    text = {"x": spec(None, dtype=tf.string)}
    assert not obstacle(tmp_path, pooled, text, {"x": np.array([b"a"], object)})
    assert "other rows" in obstacle(tmp_path, padded, text)
