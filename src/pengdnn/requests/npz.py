"""Reads NumPy's files, with their arrays of Python strings, and runs none of their pickles.

TensorFlow hands out strings as object arrays, which NumPy pickles. They are also the only kind
that keeps a trailing NUL byte, as a serialized tf.Example may have.
"""

import math
import pickle
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from pengdnn.errors import PengDNNError
from pengdnn.requests.fitting import (
    Inputs,
    Misfit,
    Part,
    Request,
    check_names,
    check_type,
    converted,
    fitted_shape,
)
from pengdnn.requests.size import VALUE_BYTES, check_size

_PIECE_BYTES = 1 << 20


class Stored:
    """An array of which only the header has been read."""

    def __init__(self, file: IO[bytes], file_size: int) -> None:
        is_old = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        self._file, (self.shape, self._is_fortran, self.dtype) = file, header
        self._count = math.prod(self.shape)
        self.size = max(file_size, self._count * max(self.dtype.itemsize, VALUE_BYTES))

    def read(self, convert: Callable[[NDArray[Any]], NDArray[Any]]) -> NDArray[Any]:
        """A piece at a time, so that a wider type is never held whole."""
        if self.dtype.hasobject:
            items = _InertUnpickler(self._file).load().state[-1]
            return convert(np.fromiter(map(_item, items), object).reshape(self.shape))
        array = np.empty(self._count, convert(np.empty(0, self.dtype)).dtype)
        step = _PIECE_BYTES // max(self.dtype.itemsize, 1) or 1
        for piece in (array[start : start + step] for start in range(0, len(array), step)):
            content = self._file.read(len(piece) * self.dtype.itemsize)
            piece[:] = convert(np.ndarray(len(piece), self.dtype, content))
        return np.asarray(
            array.reshape(self.shape, order="F" if self._is_fortran else "C"), order="C"
        )


class _Archive(Mapping[str, Stored]):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        members = (each for each in archive.infolist() if each.filename.endswith(".npy"))
        self._members = {each.filename.removesuffix(".npy"): each for each in members}

    def __getitem__(self, key: str) -> Stored:
        return Stored(self._archive.open(self._members[key]), self._members[key].file_size)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


@contextmanager
def opened(path: Path) -> Iterator[Mapping[str, Stored]]:
    """The arrays of an .npz file, or the one of an .npy file."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npy":
                yield {"": Stored(file, path.stat().st_size)}
            elif zipfile.is_zipfile(file):
                yield _Archive(zipfile.ZipFile(file))
            else:
                raise PengDNNError("it is not an .npz file, as numpy.savez(path, **arrays) writes")
    except (Misfit, PengDNNError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib, pickle and NumPy each have errors of their own.
        raise PengDNNError(f"it is damaged, or holds more than arrays ({error})") from error


def read_npz(path: Path) -> list[Part]:
    return [Part(partial(_requests, path))]


def _requests(path: Path, inputs: Inputs) -> list[Request]:
    with opened(path) as archive:
        check_names(set(archive), inputs)
        stored = {key: archive[key] for key in inputs}
        shapes = {key: fitted_shape(key, stored[key].shape, inputs[key]) for key in inputs}
        for key, wanted in inputs.items():
            check_type(key, stored[key].dtype, wanted)
        check_size(sum(each.size for each in stored.values()))
        arrays = {
            key: stored[key].read(partial(converted, key, wanted=wanted)).reshape(shapes[key])
            for key, wanted in inputs.items()
        }
    return [arrays]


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
