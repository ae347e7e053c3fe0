"""CSV: a header that names the inputs, and a row of text for each row of the requests."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, csv

from pengdnn.errors import PengDNNError
from pengdnn.requests.columns import columns_of, cut_into_requests
from pengdnn.requests.fitting import Input, Inputs, Misfit, Part, Request, objects
from pengdnn.requests.size import text_bytes

_SEPARATORS = ",;\t|"
_FILLED_LINE = rf"(?<![^\r\n])[{_SEPARATORS} ]*[^\s{_SEPARATORS}][^\r\n]*"


def read_csv(path: Path) -> list[Part]:
    try:
        text = text_bytes(path).decode("utf-8-sig")
    except UnicodeError as error:
        raise PengDNNError(f"it is not UTF-8 text ({error}). Save it as CSV UTF-8") from error
    if not (header := re.search(_FILLED_LINE, text)):
        raise PengDNNError("it holds no rows")
    try:
        table = _table(text[header.start() :], header[0])
    except pa.ArrowInvalid as error:
        raise PengDNNError(f"{error!s:.200}. Its first row must name all the columns") from error
    return [Part(partial(_requests, table))]


def _table(text: str, header: str) -> Any:
    """A table of strings, since only the signature knows whether 007 is a number."""
    separator = max(_SEPARATORS, key=header.count)
    options = csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f"{separator} \t") else "skip",
    )
    content = pa.py_buffer(f"{text}\n".encode())
    whole = csv.ReadOptions(use_threads=False, block_size=content.size)
    names = csv.read_csv(pa.py_buffer(f"{header}\n".encode()), whole, options).column_names
    strings = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    table = csv.read_csv(content, whole, options, strings)
    # Where a quote is never closed, Arrow reads the rest of the file into that cell.
    last = table.columns[-1][-1].as_py() if len(table) else ""
    if last.endswith("\n") and f"{text}\n".endswith('"' + last.replace('"', '""')):
        raise PengDNNError(f"a quote in data row {len(table)} is never closed")
    if len(names) == 1:
        return table
    is_filled = np.zeros(len(table), bool)  # Spreadsheets save a blank row as its separators.
    for column in table.columns:
        is_filled |= compute.not_equal(compute.utf8_trim_whitespace(column), "").to_numpy()
    return table.filter(is_filled)


def _requests(table: Any, inputs: Inputs) -> list[Request]:
    found = columns_of(table.column_names, inputs)
    parts = {
        key: [_values(name, table[name], inputs[key], len(names) == 1) for name in names]
        for key, names in found.items()
    }
    return cut_into_requests(parts, len(table), inputs)


def _values(name: str, cells: Any, wanted: Input, is_whole: bool) -> NDArray[Any]:
    """A cell that is all of an input's row may hold a list."""
    # Spaces in a string are its own, unless the header shows that they pad the columns.
    if not wanted.is_text or name != name.strip():
        cells = compute.utf8_trim_whitespace(cells)
    may_be_list = is_whole and not (wanted.is_text and wanted.row_size == 1)
    if may_be_list and compute.all(compute.starts_with(cells, "[")).as_py():
        return objects(name, list(_lists(name, cells)))
    return np.asarray(cells) if wanted.is_text else _numbers(name, cells, wanted.dtype)


def _lists(name: str, cells: Any) -> Iterator[Any]:
    for row, cell in enumerate(cells.to_pylist()):
        try:
            yield json.loads(cell)
        except (ValueError, RecursionError) as error:
            raise _bad_cell(name, row, cell, "a JSON list, such as [1, 2],") from error


def _numbers(name: str, cells: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    kind, needed = pa.float64(), "a number written like 1234.5"
    if dtype.kind == "b":
        kind, needed = pa.bool_(), "true, false, 1 or 0"
    elif dtype.kind in "iu":
        kind, needed = pa.from_numpy_dtype(dtype), f"an {dtype.name} in plain digits"
        # pandas writes ids as 7.0. But 7.000 could mean seven thousand, so it is refused.
        cells = compute.replace_substring_regex(cells, r"^(-?\d+)\.00?$", r"\1")

    def cast(count: int) -> Any:
        try:
            return cells[:count].cast(kind)
        except pa.ArrowInvalid:
            return None

    if (numbers := cast(len(cells))) is not None:
        return np.asarray(numbers)
    row = bisect_left(range(len(cells)), True, key=lambda row: cast(row + 1) is None)
    raise _bad_cell(name, row, cells[row].as_py(), needed)


def _bad_cell(name: str, row: int, cell: str, needed: str) -> Misfit:
    content = f"holds {cell!r:.40}" if cell else "is empty"
    return Misfit(f"{name!r} {content} in data row {row + 1}, but {needed} is needed")
