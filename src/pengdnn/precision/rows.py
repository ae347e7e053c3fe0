"""Converts a table's rows to a narrow type and back. `readings` reads the same layout.

The stored type tells the layout. A 16-bit table is only rounded. An int8 row ends in one more
byte, e, and its scale is exp(e * SCALE_STEP). That costs an eighth of a bit against a float, and
a lookup still touches one place in memory. A uint8 row is the same with 4 bits for a value: byte j
holds column j in its low half, and the column half a row later in its high half.

`maths` is NumPy, or a namespace with a framework's versions of the functions used here. With
those, a host can trace the same conversions into its own graphs.
"""

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.jit.dtypes import DType

NIBBLES = DType.U8
BYTE_LIMIT = 127
SCALE_STEP = log(2) / 4
PAIR_OFFSET = 0x88
"""Is added to 16 * high + low, and to e, so that they fit an unsigned byte."""

_LIMITS = {DType.I8: BYTE_LIMIT, NIBBLES: 7}
_MOST_EXPONENT = {DType.I8: BYTE_LIMIT, NIBBLES: 255 - PAIR_OFFSET}
_LARGEST = {
    DType.F16: (2 - 2**-10) * 2**15,
    DType.BF16: (2 - 2**-7) * 2**127,
    **{kind: _LIMITS[kind] * np.exp(_MOST_EXPONENT[kind] * SCALE_STEP) for kind in _LIMITS},
}
_ROWS_AT_ONCE = 1 << 16


def precision_name(dtype: DType) -> str:
    return {DType.I8: "int8", NIBBLES: "int4"}.get(dtype, dtype.name.lower())


def stored_width(width: int, dtype: DType) -> int:
    return (width // 2 if dtype is NIBBLES else width) + (dtype in _LIMITS)


def narrow(rows: Any, dtype: DType, maths: Any) -> Any:
    if limit := _LIMITS.get(dtype):
        largest = maths.max(maths.abs(rows), -1, keepdims=True)
        exponents = maths.ceil(maths.log(largest / limit) / SCALE_STEP)
        exponents = maths.clip(exponents, -BYTE_LIMIT, _MOST_EXPONENT[dtype])
        values = maths.clip(maths.round(rows / maths.exp(exponents * SCALE_STEP)), -limit, limit)
        if dtype is NIBBLES:
            low, high = maths.split(values, 2, -1)
            values, exponents = 16 * high + low + PAIR_OFFSET, exponents + PAIR_OFFSET
        rows = maths.concat([values, exponents], -1)
    return maths.astype(rows, dtype.numpy)


def widen(rows: Any, dtype: DType, maths: Any) -> Any:
    rows = maths.astype(rows, np.float32)
    if dtype not in _LIMITS:
        return rows
    values, exponents = rows[..., :-1], rows[..., -1:]
    if dtype is NIBBLES:
        pairs, exponents = values - PAIR_OFFSET, exponents - PAIR_OFFSET
        high = maths.round(pairs / 16)
        values = maths.concat([pairs - 16 * high, high], -1)
    return values * maths.exp(exponents * SCALE_STEP)


def narrowed(table: NDArray[Any], dtype: DType, maths: Any) -> NDArray[Any]:
    """A whole table, as it is stored."""
    return _in_pieces(lambda rows: narrow(rows, dtype, maths), table)


def rounded(table: NDArray[Any], dtype: DType, maths: Any) -> NDArray[Any]:
    """What lookups in the narrow table give."""
    return _in_pieces(lambda rows: widen(narrow(rows, dtype, maths), dtype, maths), table)


def fits(table: NDArray[Any], dtype: DType) -> bool:
    """Whether no value overflows. The gate would miss one in a row that no request reads."""
    return bool(-_LARGEST[dtype] <= table.min() and table.max() <= _LARGEST[dtype])


def _in_pieces(convert: Callable[[NDArray[Any]], Any], table: NDArray[Any]) -> NDArray[Any]:
    starts = range(0, len(table), _ROWS_AT_ONCE)
    with np.errstate(divide="ignore"):  # A row of zeros takes log(0), and gets the least scale.
        return np.concatenate(
            [np.asarray(convert(table[at : at + _ROWS_AT_ONCE])) for at in starts]
        )
