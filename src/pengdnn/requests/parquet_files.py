"""Parquet. Its metadata counts each column's values, so sizes are known beforehand."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, parquet

from pengdnn.errors import PengDNNError
from pengdnn.requests.columns import columns_of, cut_into_requests
from pengdnn.requests.fitting import (
    ROWS_PER_REQUEST,
    Input,
    Inputs,
    Misfit,
    Part,
    Request,
)
from pengdnn.requests.size import VALUE_BYTES, check_size


def read_parquet(path: Path) -> list[Part]:
    return [Part(partial(_requests, path))]


def _requests(path: Path, inputs: Inputs) -> list[Request]:
    try:
        with path.open("rb") as source:
            file = parquet.ParquetFile(source)
            found = columns_of(file.schema_arrow.names, inputs)
            chunks = _chunks(file, [name for names in found.values() for name in names])
            for key, names in found.items():
                count = sum(chunk.num_values for name in names for chunk in chunks[name])
                _check_count(key, count, file.metadata.num_rows, inputs[key])
            table = _read(source, file, chunks)
        columns = {key: [_values(name, table[name]) for name in found[key]] for key in found}
    except (pa.ArrowException, OSError) as error:
        raise PengDNNError(f"it is not readable Parquet ({str(error).strip()!r:.200})") from error
    return cut_into_requests(columns, len(table), inputs)


def _chunks(file: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """The metadata of each column, for every group of rows."""
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    chunks: dict[str, list[Any]] = {name: [] for name in names}
    for index, (name, *_) in enumerate(file.reader.column_paths):
        if name in chunks:
            chunks[name] += (group.column(index) for group in groups)
    return chunks


def _check_count(key: str, count: int, rows: int, wanted: Input) -> None:
    if wanted.row_size and count != rows * wanted.row_size:
        raise Misfit(
            f"{key!r} has {count} values in {rows} rows, but each row needs {wanted.row_size}"
        )


def _read(source: Any, file: Any, chunks: Mapping[str, list[Any]]) -> Any:
    """Strings are read into dictionaries, so that one which is repeated takes no more memory."""
    every = [chunk for each in chunks.values() for chunk in each]
    size = sum(max(c.total_uncompressed_size, c.num_values * VALUE_BYTES) for c in every)
    check_size(size)
    strings = {c.path_in_schema for c in every if c.physical_type.endswith("BYTE_ARRAY")}
    # Arrow cannot read these into dictionaries, so they are first measured a batch at a time.
    plain = {c.path_in_schema for c in every if c.path_in_schema in strings and _is_plain(c)}
    for batch in file.iter_batches(ROWS_PER_REQUEST, columns=plain) if plain else ():
        check_size(size := size + batch.nbytes)
    shared = parquet.ParquetFile(source, read_dictionary=strings - plain)
    return shared.read(list(chunks), use_threads=False)


def _is_plain(chunk: Any) -> bool:
    return chunk.physical_type != "BYTE_ARRAY" or any("DELTA" in each for each in chunk.encodings)


def _values(name: str, column: Any) -> NDArray[Any]:
    shape = [len(column)]
    while not column.null_count and hasattr(column.type, "value_field"):  # Any kind of list.
        lengths = np.unique(np.asarray(compute.list_value_length(column)))
        if len(lengths) > 1:
            raise Misfit(f"{name!r} has rows of different lengths. Pad it as the model expects")
        shape.append(int(lengths.max(initial=0)))
        column = compute.list_flatten(column)
    if column.null_count:
        at = compute.index(column.is_null(), True).as_py()
        raise Misfit(f"{name!r} has a null in row {np.unravel_index(at, shape)[0] + 1}")
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.float64() if column.type.scale else pa.int64())
    if pa.types.is_dictionary(column.type) and len(column):
        return _looked_up(column).reshape(shape)
    return np.asarray(column).reshape(shape)


def _looked_up(column: Any) -> NDArray[Any]:
    """A dictionary column's strings, as bytes objects that equal rows share."""
    chunks = [(c.dictionary.cast(pa.large_binary()), np.asarray(c.indices)) for c in column.chunks]
    check_size(sum(np.asarray(compute.binary_length(words))[at].sum() for words, at in chunks))
    return np.concatenate([np.asarray(words)[at] for words, at in chunks])
