"""Random errors of the size that rounding can have, in TensorFlow's own ops.

Each function gives its last tensor with errors. Any others are the operands that it came from.
"""

from functools import reduce
from typing import Any

import numpy as np
import tensorflow as tf

from pengdnn.bridges.tensorflow.check import ops
from pengdnn.bridges.tensorflow.model.body import Node

_UNIT = 2.0**-24
"""The relative error of one rounding."""
_FOR_ARITHMETIC, _FOR_FUNCTIONS, _FOR_REDUCTIONS = 4 * _UNIT, 12 * _UNIT, 32 * _UNIT
# Near zero, these are differences of numbers near 1.
_WITH_ABSOLUTE_ERRORS = ("Elu", "Selu", "Sin", "Cos", "LogSoftmax")


def in_sum(node: Node, *tensors: Any) -> Any:
    """The n roundings add like a random walk, each at most a unit of the terms' total size.

    Terms that repeat, as padding does, can instead all round the same way. There is no error where
    every order gives the same sum: for one term, and for whole numbers that a float holds.
    """
    *operands, result = tensors

    def applied(op: str, change: Any) -> Any:
        inputs = [change(x) if x.dtype == tf.float32 else x for x in operands]
        graph = tf.compat.v1.get_default_graph()
        return graph.create_op(op, inputs, attrs=settings(node)).outputs[0]

    size = applied(node.op, tf.abs)
    terms = applied(ops.MEANS.get(node.op, node.op), lambda x: tf.cast(x != 0, tf.float32))
    reach = size * (_FOR_ARITHMETIC + 1.5 * _UNIT * tf.sqrt(terms))
    reach += tf.abs(result) * terms * (_UNIT / 2)
    if node.op in ops.SUMS:
        reach = tf.where((terms <= 1) | _is_exact(operands, size), 0.0, reach)
    return _moved(result, reach)


def in_chain_of_additions(_: Node, a: Any, b: Any, result: Any) -> Any:
    return _moved(result, _FOR_ARITHMETIC * (tf.abs(a) + tf.abs(b)))


def in_arithmetic(_: Node, *tensors: Any) -> Any:
    size = tf.abs(tensors[-1])
    return _moved(tensors[-1], tf.where(_is_exact(tensors[:-1], size), 0.0, _FOR_ARITHMETIC * size))


def in_function(node: Node, result: Any) -> Any:
    size = tf.abs(result) + float(node.op in _WITH_ABSOLUTE_ERRORS)
    return _moved(result, (_FOR_FUNCTIONS if node.op in ops.FUNCTIONS else _FOR_REDUCTIONS) * size)


def in_overflowed_sum(node: Node, *tensors: Any) -> Any:
    """Whether infinite terms give infinity or NaN depends on how they are grouped."""
    result = in_sum(node, *tensors)
    return tf.where(tf.math.is_inf(result), _any_of(result, [np.nan]), result)


def in_undefined_cast(_: Node, x: Any, result: Any) -> Any:
    least, most = result.dtype.min, result.dtype.max
    fits = (x > float(least) - 1) & (x < float(most) + 1)
    return tf.where(fits, result, _any_of(result, [0, least, most]))


def in_unordered_nan(_: Node, x: Any) -> Any:
    return tf.where(tf.math.is_nan(x), _any_of(x, [-np.inf, np.inf]), x)


def settings(node: Node) -> dict[str, Any]:
    """The attributes that its op defines."""
    return {each.name: node.attr(each.name) for each in node.definition.attr}


def strength_handle() -> Any:
    """The handle of the variable that scales all errors. A session finds it by name."""
    return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="pengdnn_shake_strength")


def _is_exact(operands: Any, size: Any) -> Any:
    are_whole = (tf.reduce_all(x == tf.floor(x)) for x in operands if x.dtype == tf.float32)
    return reduce(tf.logical_and, are_whole, size <= 1 / _UNIT)


def _moved(x: Any, reach: Any) -> Any:
    strength = tf.raw_ops.ReadVariableOp(resource=strength_handle(), dtype=tf.float32)
    return x + tf.where(reach < np.inf, reach, 0.0) * ((_random(x) - 0.5) * (2 * strength))


def _any_of(x: Any, others: list[float]) -> Any:
    """Each element stays, or becomes one of the others."""
    picks = tf.floor(_random(x) * (len(others) + 1))
    for number, other in enumerate(others):
        x = tf.where(picks == number, tf.constant(other, x.dtype), x)
    return x


def _random(like: Any) -> Any:
    """Uniform in [0, 1). It has no seed, or two nodes could draw equal errors that cancel."""
    return tf.raw_ops.RandomUniform(shape=tf.shape(like), dtype=tf.float32)
