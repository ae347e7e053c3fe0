"""oneDNN's primitives without weights. Import this before NumPy, like `onednn`."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from benchmarks.peers import onednn


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_char_p),
        ("rank", ctypes.c_long),
        ("dims", ctypes.c_long * 4),
        ("strides", ctypes.c_long * 4),
    )


_peer = onednn.build("onednn_operators.cc")
_peer.create.restype = ctypes.c_void_p
_peer.run.argtypes = [ctypes.c_void_p, ctypes.c_long]
copy = _peer.copy
copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long, ctypes.c_long]


def primitive(name: str, number: int, arrays: Sequence[Any]) -> Callable[[int], None] | None:
    """A loop that writes the last array. None if oneDNN has no such primitive on this CPU."""
    if name == "group_norm":  # oneDNN 3.13 crashes on a matrix, so it gets a spatial axis of 1.
        arrays = [array[..., None] if array.ndim == 2 else array for array in arrays]
    tensors = (_Tensor * len(arrays))()
    for index, array in enumerate(arrays):
        strides = tuple(step // array.itemsize for step in array.strides)
        kind = array.dtype.name.encode()
        tensors[index] = _Tensor(array.ctypes.data, kind, array.ndim, array.shape, strides)
    call = _peer.create(name.encode(), number, tensors, len(arrays))
    return call and partial(_peer.run, call)
