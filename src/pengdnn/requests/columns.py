"""What tables have in common: which columns are an input's, and how rows become requests."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.requests.fitting import (
    Inputs,
    Misfit,
    Request,
    as_rows,
    check_names,
    conform,
    in_batches,
    listed,
)

_NUMBER = re.compile(r"[_.]?(\d{1,9})|\[(\d{1,9})\]")


def columns_of(names: Sequence[str], inputs: Inputs) -> dict[str, list[str]]:
    """For each input, the column of its name, or else those numbered as in x_0, x_1."""
    by_spelling = defaultdict(list)
    for name in names:
        by_spelling[_folded(name)].append(name)
    taken = set(map(_folded, inputs))
    spare = [name for name in names if _folded(name) not in taken]
    found = {}
    for key in inputs:
        exact = [name for name in by_spelling[_folded(key)] if name == key]
        alike = exact or [name for name in by_spelling[_folded(key)] if name not in inputs]
        if len(alike) > 1:
            raise Misfit(f"it has several columns for {key!r}: {listed(alike)}")
        if columns := alike or _numbered(key, spare):
            found[key] = columns
    if not found:
        raise Misfit(f"its columns are named {listed(names)}, and not {listed(inputs)}", 1)
    used = {name for columns in found.values() for name in columns}
    check_names({*found, *(name for name in spare if name not in used)}, inputs)
    return found


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _numbered(key: str, names: Sequence[str]) -> list[str]:
    stem, numbered = _folded(key), []
    for name in names:
        if _folded(name).startswith(stem) and (end := _NUMBER.fullmatch(_folded(name), len(stem))):
            numbered.append((int(end[1] or end[2]), name))
    numbers = sorted(number for number, _ in numbered)
    if numbers not in (list(range(len(numbers))), list(range(1, len(numbers) + 1))):
        shown = listed([name for _, name in numbered])
        raise Misfit(f"the columns of {key!r} are not numbered in turn from 0 or 1: {shown}")
    return [name for _, name in sorted(numbered)]


def cut_into_requests(
    columns: Mapping[str, Sequence[NDArray[Any]]], count: int, inputs: Inputs
) -> list[Request]:
    def request(rows: slice) -> Request:
        arrays = {key: _joined(key, [column[rows] for column in columns[key]]) for key in inputs}
        return conform({key: as_rows(arrays[key], inputs[key]) for key in inputs}, inputs)

    return in_batches(count, inputs, request)


def _joined(key: str, columns: list[NDArray[Any]]) -> NDArray[Any]:
    if len(columns) == 1:
        return columns[0]
    if len({column.shape for column in columns}) > 1:
        raise Misfit(f"the columns of {key!r} differ in shape")
    # As objects if their types differ, or a float column would round its neighbours' ids.
    is_mixed = len({column.dtype for column in columns}) > 1
    return np.stack(columns, 1, dtype=object if is_mixed else None)
