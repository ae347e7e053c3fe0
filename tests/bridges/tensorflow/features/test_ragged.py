"""Ragged and sparse values, from inputs, splits and layers, through lookups and pooling."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from support.arrays import floats
from support.features import words
from support.models import assert_same_outcome, export, optimized, spec, variable

TABLE = variable(50, 24)
RAGGED = {"ids": spec(None, dtype=tf.int64), "splits": spec(None, dtype=tf.int64), "w": spec(None)}


def ragged(lengths):
    splits = np.cumsum([0, *lengths])
    return {"ids": np.arange(splits[-1]) * 7 % 50, "splits": splits, "w": floats(splits[-1])}


def pooled(ids, splits, w):
    ids, w = (tf.RaggedTensor.from_row_splits(x, splits, validate=False) for x in (ids, w))
    rows = tf.gather(TABLE, ids)
    weighted = rows.with_values(rows.values * w.values[:, None])
    sums = [tf.reduce_sum(weighted, 1), tf.reduce_mean(rows, 1)]
    return [*sums, tf.nn.safe_embedding_lookup_sparse(TABLE, ids.to_sparse(), combiner="sqrtn")]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ragged")
    return optimized(export(folder, pooled, RAGGED, [TABLE]), ragged([2, 0, 3]))


def test_values_and_splits_as_inputs(pair):
    for lengths in [1], [0], [0, 0, 5], [3] * 70, np.random.default_rng(0).integers(0, 9, 300):
        pair.assert_fused(ragged(lengths))


@pytest.mark.parametrize("splits", [[0, 4, 2, 5], [1, 2, 5], [0, 2, 4], [0, 2, 6], [], [0, -1, 5]])
def test_splits_that_do_not_fit(pair, splits):
    assert_same_outcome(pair, ragged([5]) | {"splits": np.array(splits, np.int64)})


def test_a_bad_id(pair):
    assert not assert_same_outcome(pair, ragged([1, 1]) | {"ids": [3, 50]})


def test_one_long_row_pads_no_other(pair):
    """Padded to its length, the rows would take 9.6 GB."""
    script = f"""
import resource, numpy as np, pengdnn.tensorflow, tensorflow as tf
from pengdnn.bridges.tensorflow.op_library import fallback_count
serve = tf.saved_model.load({str(pair.path)!r}).signatures["serving_default"]
def peak(longest):
    splits = np.cumsum([0, *[2] * 500, longest, *[2] * 500])
    ones = np.ones(splits[-1], np.int64)
    sums = serve(ids=ones, splits=splits, w=ones.astype(np.float32))["y00"].numpy()
    np.testing.assert_allclose(sums[500], sums[0] * longest / 2, rtol=0.01)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
before = peak(2)
assert peak(100_000) - before < 20_000 and fallback_count() == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_padding_counting_and_distinct_ids(tmp_path):
    def model(ids, splits, w):
        rows = tf.RaggedTensor.from_row_splits(ids, splits, validate=False)
        counts = tf.math.bincount(rows, minlength=20, maxlength=20, axis=-1)
        dense = [rows.to_tensor(-1), rows.to_tensor(shape=[None, 2]), rows.value_rowids()]
        return [*dense, counts, *tf.unique(ids % 5), tf.boolean_mask(w, ids > 20)]

    pair = optimized(export(tmp_path, model, RAGGED), ragged([2, 0, 3]))
    for lengths in [1], [0, 0, 5], np.random.default_rng(0).integers(0, 9, 300):
        pair.assert_fused(ragged(lengths))


def exported(folder, inputs, outputs):
    keras.Model(inputs, keras.layers.Dense(3)(outputs)).export(folder / "model", verbose=False)
    return folder / "model"


def keras_request(rows):
    rng = np.random.default_rng(rows)
    return {"s": words(rng, rows, 1), "n": rng.integers(0, 6, (rows, 1)), "x": floats(rows, 1)}


def test_keras_layers(tmp_path):
    layers, kinds = keras.layers, {"s": "string", "n": "int64", "x": "float32"}
    s, n, x = (inputs := {k: keras.Input((1,), name=k, dtype=v) for k, v in kinds.items()}).values()
    ids = [
        layers.StringLookup(vocabulary=["red", "a"], num_oov_indices=3, mask_token="")(s),
        layers.IntegerLookup(vocabulary=[4, 2], num_oov_indices=2)(n),
        layers.Hashing(9, salt=7)(s),
        layers.Hashing(9, mask_value=3)(n),
        layers.HashedCrossing(9)((s, n)),
        layers.Discretization([-1.0, 0.0, 0.5])(x),
    ]
    codes = [
        layers.StringLookup(vocabulary=["red", "b"], output_mode="multi_hot")(s),
        layers.CategoryEncoding(6, "count")(n),
        layers.Normalization(mean=1.0, variance=4.0)(x),
    ]
    rows = [layers.Flatten()(layers.Embedding(9, 4)(each)) for each in ids]
    source = exported(tmp_path, inputs, layers.Concatenate()(rows + codes))
    pair = optimized(source, keras_request(4))
    for count in 1, 2, 77:
        pair.assert_fused(keras_request(count))


def test_a_feature_space(tmp_path):
    space = keras.utils.FeatureSpace
    features = {
        "s": space.string_categorical(),
        "n": space.integer_hashed(7),
        "x": space.float_discretized(4),
    }
    space = space(features, crosses=[("s", "n"), ("n", "x")], crossing_dim=11)
    known = keras_request(50) | {"s": np.array([["red"], ["green"]] * 25)}
    space.adapt(tf.data.Dataset.from_tensor_slices(known).batch(10))
    source = exported(tmp_path, space.get_inputs(), space.get_encoded_features())
    requests = [keras_request(count) for count in (4, 1, 77)]
    requests = [each | {"n": each["n"].astype(np.int32)} for each in requests]
    pair = optimized(source, requests[0])
    for each in requests:
        pair.assert_fused(each)
