"""Usage: serve_model.py MODEL FOLDER. Answers each request-*.npz in FOLDER with a reply-*.npz."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import pengdnn.tensorflow  # noqa: F401

model = tf.saved_model.load(sys.argv[1])
for file in Path(sys.argv[2]).glob("request-*.npz"):
    request = {name: tf.constant(array) for name, array in np.load(file, allow_pickle=True).items()}
    reply = model.signatures["serving_default"](**request)
    np.savez(file.with_name(file.name.replace("request", "reply")), **reply)
