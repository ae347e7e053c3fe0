"""weights.bin: every weight's bytes, laid out so that the file can be mapped and used as it is."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.bundle.manifest import Weight

FILE = "weights.bin"
_ALIGNMENT = 128
"""A cache line of any target, so that a table's row lies in as few as it can."""


@dataclass(frozen=True)
class Stored:
    record: Weight
    content: NDArray[np.uint8]


def laid_out(arrays: Iterable[tuple[str, NDArray[Any]]]) -> list[Stored]:
    stored, end = [], 0
    for name, array in arrays:
        is_text = array.dtype == object
        content = (_joined(array) if is_text else array.ravel()).view(np.uint8)
        offset, kind = end + -end % _ALIGNMENT, "string" if is_text else array.dtype.name
        record = Weight(name, kind, array.shape, offset, content.size, zlib.crc32(content.data))
        stored.append(Stored(record, content))
        end = offset + content.size
    return stored


def write_weights(folder: Path, weights: Sequence[Stored]) -> None:
    with (folder / FILE).open("wb") as file:
        for weight in weights:
            file.write(bytes(weight.record.offset - file.tell()))
            file.write(weight.content.data)


def read_weight(folder: Path, record: Weight) -> NDArray[Any]:
    """One of numbers."""
    content = np.fromfile(folder / FILE, np.uint8, record.bytes, offset=record.offset)
    return content.view(record.dtype).reshape(record.dims)


def _joined(strings: NDArray[Any]) -> NDArray[np.uint8]:
    """Where each starts and the last ends, and then their bytes."""
    offsets = np.cumsum([8 * (strings.size + 1), *map(len, strings.flat)], dtype=np.int64)
    return np.frombuffer(offsets.tobytes() + b"".join(strings.flat), np.uint8)
