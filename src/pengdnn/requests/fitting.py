"""Fits what a file holds to a signature's inputs: by name, by shape and by type."""

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pengdnn.errors import PengDNNError
from pengdnn.requests.size import check_size

ROWS_PER_REQUEST = 256
_SHOWN_NAMES = 8

Request: TypeAlias = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Input:
    """One input of a signature."""

    dtype: np.dtype[Any]
    """`object` for strings, which requests hold as bytes."""
    dims: tuple[int, ...] | None
    """With -1 for an unknown size. None if the rank is unknown."""

    @property
    def is_text(self) -> bool:
        return self.dtype.kind == "O"

    @property
    def type_name(self) -> str:
        """For messages. A quantized type, such as qint8, is a record with a field of that name."""
        return "string" if self.is_text else (self.dtype.names or (self.dtype.name,))[0]

    @property
    def row_size(self) -> int | None:
        return None if self.dims is None or -1 in self.dims[1:] else math.prod(self.dims[1:])


Inputs: TypeAlias = Mapping[str, Input]


@dataclass(frozen=True)
class Part:
    """A whole file, or one of the requests that it lists, not yet fitted to a signature."""

    requests: Callable[[Inputs], list[Request]]
    signature: str | None = None
    place: str = ""
    """Where it is in the file, for messages: "line 3"."""


class Misfit(Exception):
    """A file does not fit one signature. It may still fit another."""

    def __init__(self, reason: str, missing_share: float = 0, row: int | None = None) -> None:
        self.reason, self.missing_share, self.row = reason, missing_share, row

    def __str__(self) -> str:
        return self.reason if self.row is None else f"{self.reason}, in row {self.row + 1}"


def rows_of(request: Request) -> int:
    return max((len(array) for array in request.values() if array.ndim), default=1)


def is_float(dtype: np.dtype[Any]) -> bool:
    """Includes bfloat16 and the 8-bit floats, which NumPy does not count as floats."""
    return dtype.name.startswith(("float", "bfloat"))


def check_names(names: Collection[str], inputs: Inputs) -> None:
    if missing := [key for key in inputs if key not in names]:
        unknown = set(names) - set(inputs)
        spare = f", and has {listed(unknown)} instead" if unknown else ""
        raise Misfit(f"it lacks {listed(missing)}{spare}", len(missing) / len(inputs))


def unnamed(content: Any, inputs: Inputs) -> dict[str, Any]:
    """A signature's only input need not be named."""
    if len(inputs) != 1:
        raise Misfit(f"it names no input, and there are {len(inputs)}")
    return dict.fromkeys(inputs, content)


def in_batches(rows: int, inputs: Inputs, request: Callable[[slice], Request]) -> list[Request]:
    """Cuts independent rows into requests."""
    if not rows:
        raise PengDNNError("it holds no rows")
    fixed = (each.dims[0] for each in inputs.values() if each.dims and each.dims[0] > 0)
    step, requests = next(fixed, ROWS_PER_REQUEST), []
    for start in range(0, rows, step):
        try:
            requests.append(request(slice(start, start + step)))
        except Misfit as misfit:
            misfit.row = None if misfit.row is None else misfit.row + start
            raise
    return requests


def as_rows(column: NDArray[Any], wanted: Input) -> NDArray[Any]:
    """Gives each row the input's shape, since tables and examples hold its values flat."""
    if wanted.dims is None:
        return column[:, 0] if column.shape[1:] == (1,) else column
    if column.ndim <= 2:
        with suppress(ValueError):  # The check of its shape gives the message.
            return column.reshape(len(column), *wanted.dims[1:])
    return column


def objects(key: str, values: Any) -> NDArray[Any]:
    """Nested lists as an array of objects."""
    with suppress(ValueError):
        array = np.array(values, object)
        if list not in map(type, array.ravel()):
            return array
    raise Misfit(f"{key!r} has rows of different lengths")


def conform(arrays: Request, inputs: Inputs) -> Request:
    check_names(arrays, inputs)
    shapes = {key: fitted_shape(key, arrays[key].shape, inputs[key]) for key in inputs}
    return {key: converted(key, arrays[key], inputs[key]).reshape(shapes[key]) for key in inputs}


def fitted_shape(key: str, shape: tuple[int, ...], wanted: Input) -> tuple[int, ...]:
    """Clients leave out last axes of size 1, as in [B] for Keras's Input((1,))."""
    if (dims := wanted.dims) is None:
        return shape
    full = (*shape, *dims[len(shape) :]) if shape and set(dims[len(shape) :]) == {1} else shape
    if len(full) == len(dims) and all(d in (-1, n) for d, n in zip(dims, full, strict=True)):
        return full
    needed = tuple(None if size < 0 else size for size in dims)
    raise Misfit(f"{key!r} has shape {shape}, but {needed} is needed")


def check_type(key: str, dtype: np.dtype[Any], wanted: Input) -> None:
    kinds = "OSUT" if wanted.is_text else "Obiuf"
    if dtype.kind not in kinds and dtype.name != wanted.type_name:
        raise Misfit(f"{key!r} has type {dtype}, but {wanted.type_name} is needed")


def converted(key: str, array: NDArray[Any], wanted: Input) -> NDArray[Any]:
    check_type(key, array.dtype, wanted)
    if array.dtype == object:  # Python's own values, as from JSON.
        kind = (str, bytes) if wanted.is_text else (int, float)
        for at, item in enumerate(array.ravel()):
            if not isinstance(item, kind):
                reason = f"{key!r} holds {item!r:.40}, but {wanted.type_name} is needed"
                raise Misfit(reason, row=at // math.prod(array.shape[1:]))
    return _strings(key, array) if wanted.is_text else _numbers(key, array, wanted)


def _strings(key: str, array: NDArray[Any]) -> NDArray[Any]:
    texts = array.ravel().tolist()
    check_size(sum(map(len, texts)))  # A file may hold one string for many rows.
    try:
        encoded = (text.encode() if isinstance(text, str) else text for text in texts)
        return np.fromiter(encoded, object, len(texts)).reshape(array.shape)
    except UnicodeError as error:
        raise Misfit(f"{key!r} has a string that is not valid text ({error})") from error


def _numbers(key: str, array: NDArray[Any], wanted: Input) -> NDArray[Any]:
    """Any number rounds to a float, as in Serving, unless it overflows. No other may change."""
    with np.errstate(invalid="ignore", over="ignore"), suppress(OverflowError, ValueError):
        if is_float(wanted.dtype):
            old = array.astype(float) if array.dtype == object else array
            new = old.astype(wanted.dtype, order="C", copy=False)
            is_kept = np.array_equal(np.isinf(old), np.isinf(new))
        else:
            new = array.astype(wanted.dtype, order="C", copy=False)
            # NumPy compares integers with floats as floats, in which 2**63 - 1 is 2**63.
            is_kept = np.array_equal(array, new) and (
                array.dtype.kind != "f" or float(array.max(initial=0)) == new.max(initial=0).item()
            )
        if is_kept:
            return new
    kind = "" if array.dtype == object else f"{array.dtype} "
    raise Misfit(f"{key!r} has {kind}values that {wanted.type_name} cannot hold")


def listed(names: Collection[str]) -> str:
    shown = ", ".join(f"{name!r:.80}" for name in sorted(names)[:_SHOWN_NAMES])
    return shown + (f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else "")
