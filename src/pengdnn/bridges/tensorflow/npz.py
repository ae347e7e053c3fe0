"""Reads .npz files, with their arrays of Python strings, and runs none of their pickles.

TensorFlow hands out strings as object arrays, which NumPy pickles. They are also the only kind
that keeps a trailing NUL byte, as a serialized tf.Example may have.
"""

import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pengdnn.errors import PengDNNError


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    advice = "Write it with numpy.savez(path, **arrays)"
    if not zipfile.is_zipfile(path):
        raise PengDNNError(f"{path} is not an .npz file. {advice}")
    try:
        with zipfile.ZipFile(path) as archive:
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            return {name.removesuffix(".npy"): _read_array(archive.open(name)) for name in names}
    except Exception as error:  # zipfile, zlib, pickle and NumPy each have errors of their own.
        raise PengDNNError(f"cannot read {path} ({error}). {advice}") from error


def _read_array(file: IO[bytes]) -> NDArray[Any]:
    with file:
        is_old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        if not dtype.hasobject:
            file.seek(0)
            return npy.read_array(file)
        items = _InertUnpickler(file).load().state[-1]
    return np.fromiter(map(_item, items), object).reshape(shape)


class _Inert:
    """Stands in for each of NumPy's classes and functions, and only notes what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] != "numpy":
            raise pickle.UnpicklingError(f"it holds a Python object, {module}.{name}")
        return _Inert


def _item(item: object) -> object:
    match item:
        case _Inert(arguments=(_Inert(arguments=(str(code), *_)), bytes(content))):  # A scalar.
            return np.frombuffer(content, code)[0].item() if content else b""
    return item
