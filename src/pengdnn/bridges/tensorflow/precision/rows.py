"""A narrow table's rows, in TensorFlow's own ops. `graph.precision` reads the same layout."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.jit.dtypes import DType
from pengdnn.precision.rewrite import BYTE_LIMIT, SCALE_STEP

_ROWS_AT_ONCE = 1 << 16


def narrow(rows: Any, dtype: DType) -> Any:
    if dtype is DType.I8:
        largest = tf.reduce_max(tf.abs(rows), -1, keepdims=True)
        exponents = tf.math.ceil(tf.math.log(largest / BYTE_LIMIT) / SCALE_STEP)
        exponents = tf.clip_by_value(exponents, -BYTE_LIMIT, BYTE_LIMIT)
        values = tf.round(rows / tf.exp(exponents * SCALE_STEP))
        rows = tf.concat([tf.clip_by_value(values, -BYTE_LIMIT, BYTE_LIMIT), exponents], -1)
    return tf.cast(rows, dtype.numpy)


def widen(rows: Any, dtype: DType) -> Any:
    rows = tf.cast(rows, tf.float32)
    if dtype is not DType.I8:
        return rows
    values, exponents = tf.split(rows, [-1, 1], -1)
    return values * tf.exp(exponents * SCALE_STEP)


def narrowed(table: NDArray[Any], dtype: DType) -> NDArray[Any]:
    return _in_pieces(lambda rows: narrow(rows, dtype), table)


def rounded(table: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """What lookups in the narrow table give."""
    return _in_pieces(lambda rows: widen(narrow(rows, dtype), dtype), table)


def fits(table: NDArray[Any], dtype: DType) -> bool:
    """No request may reach the one row that overflows, so the gate cannot be left to find it."""
    limit = BYTE_LIMIT * np.exp(BYTE_LIMIT * SCALE_STEP)
    if dtype is not DType.I8:
        limit = float(tf.as_dtype(dtype.numpy).max)
    return bool(-limit <= table.min() and table.max() <= limit)


def _in_pieces(convert: Callable[[NDArray[Any]], Any], table: NDArray[Any]) -> NDArray[Any]:
    starts = range(0, len(table), _ROWS_AT_ONCE)
    return np.concatenate([convert(table[at : at + _ROWS_AT_ONCE]).numpy() for at in starts])
