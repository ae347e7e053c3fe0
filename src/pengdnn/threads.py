"""Sizes the pool that runs operators and bundles."""

import operator
import os

from pengdnn.errors import PengDNNError
from pengdnn.native import _runtime
from pengdnn.targets import available_cpus

_MOST_THREADS = 4096
_threads_were_set = False


def set_num_threads(n: int) -> None:
    """Set how many threads, the caller included, may work on one call of an operator or a bundle.

    The default is PENGDNN_NUM_THREADS, or else the CPUs that the process may use. It has no
    effect inside TensorFlow, where the intra-op setting applies.
    """
    global _threads_were_set
    if not 1 <= operator.index(n) <= _MOST_THREADS:
        raise ValueError(f"n must be between 1 and {_MOST_THREADS}, not {n}")
    _runtime.set_thread_count(n)
    _threads_were_set = True


def use_default_threads() -> None:
    """Unless the user has chosen."""
    if not _threads_were_set:
        set_num_threads(default_threads())


def default_threads() -> int:
    setting = os.environ.get("PENGDNN_NUM_THREADS")
    if not setting:
        return available_cpus()
    if not setting.isdecimal() or not 1 <= int(setting) <= _MOST_THREADS:
        raise PengDNNError(
            f"PENGDNN_NUM_THREADS must be between 1 and {_MOST_THREADS}, not {setting!r}"
        )
    return int(setting)
