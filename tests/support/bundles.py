"""Exports SavedModels as bundles, and a small one with every kind of input and weight."""

from pathlib import Path

import numpy as np
import tensorflow as tf

import pengdnn
from pengdnn.bridges.tensorflow.export import opened
from pengdnn.bundle import export as bundles
from pengdnn.log import verbose
from support.arrays import floats
from support.models import Loaded, assert_same, export, spec, variable

ROWS, CITIES = 40, [b"oslo", b"lima", b"a city with a long name"]


def bundled(source, request=None, out=None, **settings):
    """Returns the bundle's folder."""
    out, inputs = out or Path(f"{source}-bundle"), []
    if request is not None:
        inputs.append(Path(f"{source}.npz"))
        np.savez(inputs[0], **request)
    with opened(source, None, inputs, verbose) as sides:
        bundles.export(*sides, out, bundles.Settings(**settings), verbose)
    return out


def assert_agree(folder, source, *requests):
    model, stock = pengdnn.load(folder), Loaded(source)
    for request in requests:
        assert_same(model(**request).values(), stock(request))
    return model


def ranker(folder, seed=0, rows=ROWS, width=16):
    """It gives a score, and a name for each row."""
    table, w, head = (variable(*s, seed=seed) for s in ((rows, 8), (27, width), (width, 1)))
    order = np.random.default_rng(seed).permutation(len(CITIES))
    cities = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(CITIES, order), 3)

    def score(ids, city, user, x):
        picks = ids, cities.lookup(city), tf.strings.to_hash_bucket_fast(user, ROWS)
        h = tf.concat([*(tf.gather(table, each) for each in picks), x], 1)
        return tf.sigmoid(tf.nn.relu(h @ w) @ head), tf.strings.join([city, user], "/")

    text = spec(None, dtype=tf.string)
    specs = {"ids": spec(None, dtype=tf.int64), "city": text, "user": text, "x": spec(None, 3)}
    return export(folder, score, specs, [table, w, head, cities])


def request(rows, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "ids": rng.integers(ROWS, size=rows),
        "city": rng.choice(np.array([*CITIES, b"", b"rome"], object), rows),
        "user": np.array([b"u%d" % n for n in rng.integers(10**9, size=rows)], object),
        "x": floats(rows + seed, 3)[seed:],
    }
