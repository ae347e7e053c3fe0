"""Paths as TensorFlow takes them: as UTF-8, and those of checkpoints as glob patterns."""

import os
import re
from functools import cache
from pathlib import Path

_MISREAD = re.compile(r"\[.+\]|[\\\ud800-\udfff]", re.DOTALL)


def is_misread(folder: Path) -> bool:
    """Whether TensorFlow would misread this path, and so find no checkpoint under it."""
    return bool(_MISREAD.search(str(folder)))


def plain_path(folder: Path) -> Path:
    """A name for the folder that TensorFlow takes literally, valid in this process."""
    return _by_descriptor(folder.resolve(), folder.stat().st_ino) if is_misread(folder) else folder


@cache
def _by_descriptor(folder: Path, _inode: int) -> Path:
    """The inode tells a folder from an earlier one of the same name."""
    return Path(f"/proc/self/fd/{os.open(folder, os.O_PATH)}")
