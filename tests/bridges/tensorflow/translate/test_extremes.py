"""Every elementwise op gives what TensorFlow's does at zeros, huge values, infinities and NaN."""

import inspect

import numpy as np
import tensorflow as tf

from pengdnn.bridges.tensorflow.translate.ops import arithmetic
from support.extremes import PAIRS, assert_alike
from support.models import export, optimized, spec

NOT_OF_PLAIN_FLOATS = (
    *("Logical", "Bitwise", "LeftShift", "RightShift", "Select", "Cast"),
    *("AddN", "Bucketize", "ClipByValue", "Assert"),
)


def raw(op):
    function = getattr(tf.raw_ops, op)
    names = [
        p.name for p in inspect.signature(function).parameters.values() if p.default is p.empty
    ]
    return lambda *pair: tf.cast(function(**dict(zip(names, pair, strict=False))), tf.float32)


FUNCTIONS = {op: raw(op) for op in arithmetic.OPS if not op.startswith(NOT_OF_PLAIN_FLOATS)} | {
    **{f"power {e}": lambda x, y, e=e: x**e for e in (0.5, -0.5, -1.0, 4.0)},
    "gelu": lambda x, y: tf.nn.gelu(x),
    "over a huge constant": lambda x, y: x / 1e38,
    "softmax": lambda x, y: tf.nn.softmax(tf.stack([x, y], 1))[:, 0],
    "log_softmax": lambda x, y: tf.nn.log_softmax(tf.stack([x, y], 1))[:, 0],
    "logsumexp": lambda x, y: tf.reduce_logsumexp(tf.stack([x, y], 1), 1),
}


def test_agrees_with_stock(tmp_path):
    specs = {"x": spec(None), "y": spec(None)}
    source = export(tmp_path, lambda x, y: [f(x, y) for f in FUNCTIONS.values()], specs)
    pair = optimized(source, {"x": np.float32([1, 2]), "y": np.float32([3, 4])})
    request = dict(zip("xy", PAIRS, strict=True))
    assert not pair.report.left
    assert pair.fast.executed_ops(request)["PengDnnRegion"] == 1
    assert_alike(FUNCTIONS, pair.fast(request), pair.stock(request))
