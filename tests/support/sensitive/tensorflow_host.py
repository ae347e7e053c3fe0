"""The graphs' operations in TensorFlow."""

import operator

import tensorflow as tf

from support.sensitive.requests import WEIGHTS, WIDTH

_FUNCTIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(tf.nn, name) for name in ("relu", "elu", "gelu", "silu", "softmax")},
    "div": operator.truediv,
    "floor_mod": operator.mod,
    "exp_minus_one": lambda x: tf.exp(x) - 1,
    "cube": lambda x: x**3,
    "log2": lambda x: tf.math.log(x) / tf.math.log(2.0),
}
_FAMILIES = ("add", "sub", "mul", "div")


def _tensors(operands):
    return list(map(tf.convert_to_tensor, operands))


def _is_learned(operands):
    return any(
        not isinstance(x, tf.Tensor)
        or x.op.type in ("MatMul", "Sum", "ReadVariableOp", "ResourceGather")
        or _is_learned(x.op.inputs)
        for x in operands
    )


def _unknowns(x):
    """How many operands that are not constants a run of arithmetic has."""
    if isinstance(x, tf.Tensor) and x.op.type in ("AddV2", "Sub", "Mul", "RealDiv", "Neg"):
        return sum(map(_unknowns, x.op.inputs))
    if isinstance(x, tf.Tensor) and x.op.type == "Pow":
        return 2
    return not (isinstance(x, tf.Tensor) and x.op.type == "Const")


class TensorFlow:
    MORE_FUNCTIONS = ("gelu", "silu", "softmax", "exp_minus_one", "cube", "log2", "rsqrt")
    matmul, select = staticmethod(tf.matmul), staticmethod(tf.where)

    def __init__(self):
        self.variables = {name: tf.Variable(array) for name, array in WEIGHTS.items()}
        self.weight = self.variables.__getitem__

    def before_a_step(self, is_exact):
        """The bridge finds that out."""

    def apply(self, name, *operands):
        if name in _FAMILIES and _is_learned(operands) and max(map(_unknowns, operands)) > 1:
            # Grappler groups these by the nodes' names, and stock's own two modes differ.
            operands = [x if x.op.type == "Const" else tf.maximum(x, x) for x in _tensors(operands)]
        return (_FUNCTIONS.get(name) or getattr(tf.math, name))(*operands)

    def constant(self, name):
        return tf.constant(WEIGHTS[name])

    def number(self, number):
        return tf.constant(number, tf.float32)

    def reduce(self, name, x):
        return getattr(tf, f"reduce_{name}")(x, 1, keepdims=True)

    def to_float(self, x):
        return tf.cast(x, tf.float32)

    def to_integer(self, x):
        return tf.cast(x, tf.int32)

    def flip(self, x):
        return tf.reverse(x, [1])

    def rotate(self, x):
        return tf.concat([x[:, 5:], x[:, :5]], 1)

    def concat(self, parts):
        return tf.concat(parts, 1)

    def look_up(self, table, ids):
        return tf.gather(table, ids[:, 0])

    def rank(self, rng, x):
        match rng.randrange(5):
            case 0 | 1:
                return rng.choice([tf.argmax, tf.argmin])(x, 1)
            case 2:
                return tf.math.top_k(x, rng.choice([1, 3, WIDTH])).indices
            case 3:
                return tf.raw_ops.Bucketize(input=x, boundaries=[0, 0.5, 1, 2, 3, 7, 13, 100])
        return tf.logical_not(x < 1)
