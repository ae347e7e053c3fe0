"""oneDNN's convolution and pooling, in each layout for which it has a kernel."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from benchmarks.peers.onednn import build

_LAYOUTS = "channels last", "blocks of 8", "blocks of 16", "its choice"
_peer = build("onednn_windows.cc")
_peer.convolution.restype = _peer.pooling.restype = ctypes.c_void_p
_peer.run.argtypes = [ctypes.c_void_p, ctypes.c_long]
_peer.destroy.argtypes = [ctypes.c_void_p]


@contextmanager
def rivals(
    primitive: str, problem: Sequence[int], *arguments: Any
) -> Iterator[dict[str, Callable]]:
    """The arguments are arrays and flags, as in onednn_windows.cc."""
    create, sizes = getattr(_peer, primitive), (ctypes.c_long * len(problem))(*problem)
    passed = [a if isinstance(a, bool) else ctypes.c_void_p(a.ctypes.data) for a in arguments]
    made = {name: create(sizes, number, *passed) for number, name in enumerate(_LAYOUTS)}
    yield {name: partial(_peer.run, each) for name, each in made.items() if each}
    for each in made.values():
        _peer.destroy(each)
