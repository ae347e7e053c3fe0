"""The disk cache. Its entries get executed, so it is used only if no one else can write to it.

The cache is never needed: any failure to read or write it just means compiling again.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from pengdnn.log import verbose

MAX_BYTES = 256 << 20
_DIGEST_BYTES = 32


def directory() -> Path:
    return Path(os.environ.get("PENGDNN_CACHE_DIR") or platformdirs.user_cache_dir("pengdnn"))


def entries() -> list[Path]:
    return list(_entry_folder().glob("*"))


def cached(description: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, which `description` must determine."""
    key = hashlib.sha256(description.encode()).hexdigest()
    try:
        path = _private(_entry_folder()) / key
    except OSError as error:
        verbose(f"not using the cache: {error}")
        return make()

    with suppress(OSError):
        stored = path.read_bytes()
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest == _digest(key, payload):
            with suppress(OSError):
                os.utime(path)
            return payload
        verbose(f"replacing the damaged cache entry {path}")

    payload = make()
    try:
        _write(path, _digest(key, payload) + payload)
        _evict()
    except OSError as error:
        verbose(f"could not write to the cache: {error}")
    return payload


def _entry_folder() -> Path:
    """A folder of our own, so that eviction cannot meet a file of the user's."""
    return directory() / f"entries-{os.geteuid()}"


def _private(folder: Path) -> Path:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"other users can write to {folder}")
    return folder


def _digest(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _write(path: Path, content: bytes) -> None:
    """Readers see the whole entry or none. Eviction collects what a killed writer leaves."""
    descriptor, name = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _evict() -> None:
    """Drop the least recently used entries. Other processes may be doing the same."""
    found = []
    for path in entries():
        with suppress(FileNotFoundError):
            found.append((path.stat(), path))
    kept = 0
    for status, path in sorted(found, key=lambda entry: -entry[0].st_mtime_ns):
        kept += status.st_size
        if kept > MAX_BYTES:
            path.unlink(missing_ok=True)
