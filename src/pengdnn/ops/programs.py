"""Compiles operators' graphs for this machine."""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache

from pengdnn.compiler import compile_graph
from pengdnn.ir import Graph
from pengdnn.native import _runtime
from pengdnn.targets import Target, host_target
from pengdnn.threads import use_default_threads


@cache
def target() -> Target:
    """Read once, so that all operators of a process agree with each other."""
    return host_target()


@lru_cache(maxsize=256)
def program(describe: Callable[..., Graph], *options: Hashable) -> bytes:
    use_default_threads()
    return compile_graph(describe(*options), target())


@lru_cache(maxsize=256)
def executable(describe: Callable[..., Graph], *options: Hashable) -> _runtime.Executable:
    """For an operator without weights. `options` hold no sizes, so new shapes compile nothing."""
    return _runtime.Executable(program(describe, *options), ())
