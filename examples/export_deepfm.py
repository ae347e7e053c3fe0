"""Export a DeepFM on Criteo's schema from Keras, with one request.

    python examples/export_deepfm.py FOLDER

Writes FOLDER/deepfm/ and FOLDER/deepfm.b32.npz. The weights are random.
"""

import os
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
from keras import layers, ops

CATEGORIES = [f"category{i}" for i in range(26)]
VOCABULARY, NUMBERS, BATCH = 20_000, 13, 32


def deepfm() -> keras.Model:
    ids = {name: keras.Input((), dtype="int64", name=name) for name in CATEGORIES}
    numbers = keras.Input((NUMBERS,), name="numbers")

    weights = [layers.Embedding(VOCABULARY, 1)(column) for column in ids.values()]
    linear = ops.sum(ops.concatenate(weights, 1), 1, keepdims=True) + layers.Dense(1)(numbers)

    fields = [layers.Embedding(VOCABULARY, 16)(column) for column in ids.values()]
    stacked = ops.stack(fields, 1)
    pairs = ops.square(ops.sum(stacked, 1)) - ops.sum(ops.square(stacked), 1)

    deep = ops.concatenate([*fields, numbers], 1)
    for width in (256, 128, 64):
        deep = layers.Dense(width, "relu", bias_initializer="random_normal")(deep)

    logit = linear + 0.5 * ops.sum(pairs, 1, keepdims=True) + layers.Dense(1)(deep)
    return keras.Model({**ids, "numbers": numbers}, {"score": ops.sigmoid(logit)})


if __name__ == "__main__":
    folder, rng = Path(sys.argv[1]), np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    deepfm().export(folder / "deepfm", verbose=False)
    request = {name: rng.integers(0, VOCABULARY, BATCH) for name in CATEGORIES}
    request["numbers"] = rng.random((BATCH, NUMBERS), np.float32)
    np.savez(folder / f"deepfm.b{BATCH}.npz", **request)
    print(f"Exported {folder / 'deepfm'}")
