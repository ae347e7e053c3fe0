"""Opens users' files, and refuses those that are too large before they take any memory."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pengdnn.errors import PengDNNError

MOST_BYTES = 1 << 30
MOST_TEXT_BYTES = 1 << 28  # Parsed text takes several times its size.
VALUE_BYTES = 8
"""What a value counts as at least, since it may be converted to int64 or an object."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Puts the file's name in every error."""
    if not path.is_file():
        raise PengDNNError(f"{path} does not exist" if not path.exists() else f"{path} is no file")
    try:
        yield
    except (PengDNNError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise PengDNNError(f"cannot read {path}: {error}") from error


def check_size(size: int, limit: int = MOST_BYTES) -> None:
    if size > limit:
        raise PengDNNError(
            f"its content is over the limit of {limit >> 20:,} MiB. Pass a sample of its rows"
        )


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def check_file_size(path: Path, limit: int) -> None:
    if not is_gzip(path):
        check_size(path.stat().st_size, limit)
        return
    with gzip.open(path) as file:  # The size that gzip records wraps around at 4 GiB.
        check_size(file.seek(limit + 1), limit)


def text_bytes(path: Path) -> bytes:
    check_file_size(path, MOST_TEXT_BYTES)
    return gzip.decompress(path.read_bytes()) if is_gzip(path) else path.read_bytes()
