"""Converts a table's rows to a narrow type and back. `rewrite` reads the same layout.

`maths` is NumPy, or a namespace with a framework's versions of the functions used here. With
those, a host can trace the same conversions into its own graphs.
"""

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.jit.dtypes import DType

BYTE_LIMIT = 127
SCALE_STEP = log(2) / 4
"""An int8 table's row ends in one more byte, e, and its scale is exp(e * SCALE_STEP). That costs
an eighth of a bit against a float, and a lookup still touches one place in memory."""

_LARGEST = {DType.F16: (2 - 2**-10) * 2**15, DType.BF16: (2 - 2**-7) * 2**127}
_ROWS_AT_ONCE = 1 << 16


def narrow(rows: Any, dtype: DType, maths: Any) -> Any:
    if dtype is DType.I8:
        largest = maths.max(maths.abs(rows), -1, keepdims=True)
        exponents = maths.ceil(maths.log(largest / BYTE_LIMIT) / SCALE_STEP)
        exponents = maths.clip(exponents, -BYTE_LIMIT, BYTE_LIMIT)
        values = maths.round(rows / maths.exp(exponents * SCALE_STEP))
        rows = maths.concat([maths.clip(values, -BYTE_LIMIT, BYTE_LIMIT), exponents], -1)
    return maths.astype(rows, dtype.numpy)


def widen(rows: Any, dtype: DType, maths: Any) -> Any:
    rows = maths.astype(rows, np.float32)
    if dtype is not DType.I8:
        return rows
    values, exponents = rows[..., :-1], rows[..., -1:]
    return values * maths.exp(exponents * SCALE_STEP)


def narrowed(table: NDArray[Any], dtype: DType, maths: Any) -> NDArray[Any]:
    """A whole table, as it is stored."""
    return _in_pieces(lambda rows: narrow(rows, dtype, maths), table)


def rounded(table: NDArray[Any], dtype: DType, maths: Any) -> NDArray[Any]:
    """What lookups in the narrow table give."""
    return _in_pieces(lambda rows: widen(narrow(rows, dtype, maths), dtype, maths), table)


def fits(table: NDArray[Any], dtype: DType) -> bool:
    """Whether no value overflows. The gate would miss one in a row that no request reads."""
    limit = BYTE_LIMIT * np.exp(BYTE_LIMIT * SCALE_STEP)
    if dtype is not DType.I8:
        limit = _LARGEST[dtype]
    return bool(-limit <= table.min() and table.max() <= limit)


def _in_pieces(convert: Callable[[NDArray[Any]], Any], table: NDArray[Any]) -> NDArray[Any]:
    starts = range(0, len(table), _ROWS_AT_ONCE)
    with np.errstate(divide="ignore"):  # A row of zeros takes log(0), and gets the least scale.
        return np.concatenate(
            [np.asarray(convert(table[at : at + _ROWS_AT_ONCE])) for at in starts]
        )
