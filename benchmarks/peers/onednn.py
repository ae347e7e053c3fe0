"""oneDNN as a peer. Import this before NumPy, as conda-forge's build needs a newer libstdc++."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

os.environ["OMP_NUM_THREADS"] = "1"


def build(name: str, includes: Sequence[Path] = (), library: Path | None = None) -> ctypes.CDLL:
    """Against conda-forge's build, unless another is given."""
    root = Path(os.environ.get("ONEDNN_ROOT", "build/onednn")).resolve()
    includes, library = includes or [root / "include"], library or root / "lib/libdnnl.so"
    source = Path(__file__).with_name(name)
    with tempfile.TemporaryDirectory() as folder:
        peer = f"{folder}/peer.so"
        flags = ["-O2", "-std=c++17", "-shared", "-fPIC", *(f"-I{each}" for each in includes)]
        link = [library, f"-Wl,-rpath,{library.parent}"]
        subprocess.run(["c++", *flags, source, *link, "-o", peer], check=True)
        return ctypes.CDLL(peer)


_peer = build("onednn_linear.cc")
_peer.create.argtypes = [ctypes.c_bool, *[ctypes.c_long] * 3, *[ctypes.c_void_p] * 5]
_peer.create.restype = ctypes.c_void_p
_peer.run.argtypes = [ctypes.c_void_p, ctypes.c_long]
_peer.destroy.argtypes = [ctypes.c_void_p]


@contextmanager
def linear(
    as_matmul: bool, x: Any, weights: Any, bias: Any, out: Any, scales: Any = None
) -> Iterator[Callable]:
    pointers = (None if a is None else a.ctypes.data for a in (x, weights, bias, out, scales))
    layer = _peer.create(as_matmul, *x.shape, weights.shape[1], *pointers)
    yield lambda times: _peer.run(layer, times)
    _peer.destroy(layer)
