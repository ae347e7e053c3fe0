"""Makes a folder appear whole or not at all."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pengdnn.errors import PengDNNError

_STAGING = ".pengdnn-staging-"


def check_destination(destination: Path, *sources: Path) -> None:
    if destination.exists() or destination.is_symlink():
        raise PengDNNError(f"{destination} already exists; remove it or choose another folder")
    if any(destination.resolve().is_relative_to(source.resolve()) for source in sources):
        raise PengDNNError(f"{destination} is inside the source model, which is never changed")


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Yields a hidden folder, which becomes `destination` if all goes well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(destination.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_STAGING, dir=destination.parent) as hidden,
        _opened(Path(hidden)) as folder,
    ):
        with suppress(OSError):  # Where nothing can be locked, nothing is removed either.
            fcntl.flock(folder, fcntl.LOCK_EX)
        copy = Path(hidden) / "model"
        copy.mkdir()
        yield copy
        for path in copy, *copy.rglob("*"):  # Or a power cut could leave empty files in place.
            with _opened(path) as descriptor:
                os.fsync(descriptor)
        check_destination(destination)
        copy.rename(destination)


def _remove_abandoned(parent: Path) -> None:
    """Removes the copies that killed runs left. A live run locks its folder before filling it."""
    for copy in list(parent.glob(f"{_STAGING}*/model")):
        with suppress(OSError), _opened(copy.parent) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(copy.parent)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
