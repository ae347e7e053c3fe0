"""Compiles operators' graphs for this machine, and sizes the pool that runs them."""

import operator
import os
from collections.abc import Callable, Hashable
from functools import cache, lru_cache

from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.ir import Graph
from pengdnn.native import _runtime
from pengdnn.targets import Target, available_cpus, host_target

_MOST_THREADS = 4096
_threads_were_set = False


def set_num_threads(n: int) -> None:
    """Set how many threads, the caller included, may work on one call of an operator.

    The default is PENGDNN_NUM_THREADS, or else the CPUs that the process may use. It has no
    effect inside TensorFlow, where the intra-op setting applies.
    """
    global _threads_were_set
    if not 1 <= operator.index(n) <= _MOST_THREADS:
        raise ValueError(f"n must be between 1 and {_MOST_THREADS}, not {n}")
    _runtime.set_thread_count(n)
    _threads_were_set = True


def default_threads() -> int:
    setting = os.environ.get("PENGDNN_NUM_THREADS")
    if not setting:
        return available_cpus()
    if not setting.isdecimal() or not 1 <= int(setting) <= _MOST_THREADS:
        raise PengDNNError(
            f"PENGDNN_NUM_THREADS must be between 1 and {_MOST_THREADS}, not {setting!r}"
        )
    return int(setting)


@cache
def target() -> Target:
    """Read once, so that all operators of a process agree with each other."""
    return host_target()


@lru_cache(maxsize=256)
def program(describe: Callable[..., Graph], *options: Hashable) -> bytes:
    if not _threads_were_set:
        set_num_threads(default_threads())
    return compile_graph(describe(*options), target())


@lru_cache(maxsize=256)
def executable(describe: Callable[..., Graph], *options: Hashable) -> _runtime.Executable:
    """For an operator without weights. `options` hold no sizes, so new shapes compile nothing."""
    return _runtime.Executable(program(describe, *options), ())
