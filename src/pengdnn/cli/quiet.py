"""Keeps TensorFlow's logs off the console. Its errors reach us as exceptions too."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

from pengdnn.log import is_verbose

_ONLY_FATAL = "3"
_PRINT_LAST_LINES = (
    "import collections, sys; sys.stderr.buffer.writelines(collections.deque(sys.stdin.buffer, 20))"
)


@contextmanager
def quiet() -> Iterator[None]:
    """Some of TensorFlow's native code logs whatever the level, so its stream is diverted.

    Another process holds the lines, since it can still print the last ones after a crash.
    """
    level = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", _ONLY_FATAL)
    if level != _ONLY_FATAL or is_verbose() or not sys.stderr or sys.stderr is not sys.__stderr__:
        yield
        return
    logging.disable(logging.WARNING)
    # It stays open, as log handlers keep the stream that they were made with.
    console = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    command = [sys.executable, "-I", "-S", "-c", _PRINT_LAST_LINES]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as holder:
        assert holder.stdin
        os.dup2(holder.stdin.fileno(), 2)
        try:
            with redirect_stderr(console):
                yield
        finally:
            os.dup2(console.fileno(), 2)
            holder.kill()
