"""Requests for a signature: the user's, checked and converted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.request_files import read_file
from pengdnn.bridges.tensorflow.saved_model import dense_inputs
from pengdnn.bridges.tensorflow.serving import Request
from pengdnn.errors import PengDNNError

_SHOWN_NAMES = 8


def read_requests(paths: Iterable[Path], signatures: Mapping[str, Any]) -> dict[str, list[Request]]:
    """The files' requests, in order, for each signature that they fit. Each must fit one."""
    requests: dict[str, list[Request]] = defaultdict(list)
    for path in paths:
        for name, fitting in _fitting(path, signatures).items():
            requests[name] += fitting
    return dict(requests)


def read_request(path: Path, signatures: Mapping[str, Any]) -> dict[str, Request]:
    """A file's first request."""
    return {name: requests[0] for name, requests in _fitting(path, signatures).items()}


def rows_of(request: Request) -> int:
    return max((len(array) for array in request.values() if array.ndim), default=1)


def _fitting(path: Path, signatures: Mapping[str, Any]) -> dict[str, list[Request]]:
    file = read_file(path)
    if file.signature and file.signature not in signatures:
        raise PengDNNError(
            f"{path} asks for the signature {file.signature!r}, but the model has "
            f"{_listed(set(signatures))}"
        )
    fitting, complaints, distances = {}, {}, {}
    for name in [file.signature] if file.signature else signatures:
        inputs = dense_inputs(signatures[name])
        distances[name] = len(inputs)
        try:
            requests = list(file.requests(inputs))
            distances[name] = len(set(inputs) ^ set(requests[0]))
            fitting[name] = [conform(request, inputs) for request in requests]
        except PengDNNError as error:
            complaints[name] = f"{path} does not fit the signature {name!r}: {error}"
    nearest_first = sorted(distances, key=distances.__getitem__)
    if not fitting:
        raise PengDNNError(complaints[nearest_first[0]])
    return {name: fitting[name] for name in nearest_first if name in fitting}


def conform(arrays: Request, inputs: Mapping[str, Any]) -> Request:
    """In the types of a signature's inputs."""
    missing, unknown = set(inputs) - set(arrays), set(arrays) - set(inputs)
    if missing:
        spare = f", and has {_listed(unknown)} instead" if unknown else ""
        raise PengDNNError(f"it lacks {_listed(missing)}{spare}")
    return {key: _converted(key, arrays[key], info) for key, info in sorted(inputs.items())}


def _converted(key: str, array: NDArray[Any], info: Any) -> NDArray[Any]:
    if not info.name:
        raise PengDNNError(f"{key!r} is ragged, which a request file cannot hold")
    shape, dtype = tf.TensorShape(info.tensor_shape), tf.as_dtype(info.dtype)
    if array.dtype == object and any(isinstance(item, list) for item in array.ravel()):
        raise PengDNNError(f"{key!r} has rows of different lengths")
    if not shape.is_compatible_with(array.shape):
        raise PengDNNError(f"{key!r} has shape {array.shape}, but {shape} is needed")
    if array.dtype == object:
        array = _checked_objects(key, array, dtype)
    elif array.dtype.kind not in ("SU" if dtype == tf.string else "biuf"):
        raise PengDNNError(f"{key!r} has type {array.dtype}, but {dtype.name} is needed")
    if dtype != tf.string:
        return _numbers(key, array, dtype)
    try:
        texts = (x.encode() if isinstance(x, str) else x for x in array.ravel().tolist())
        return np.fromiter(texts, object).reshape(array.shape)
    except UnicodeError as error:
        raise PengDNNError(f"{key!r} has a string that is not valid text ({error})") from error


def _checked_objects(key: str, array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Python's own values, from JSON, examples or a pickle."""
    for item in array.flat:
        if not isinstance(item, str | bytes if dtype == tf.string else int | float):
            raise PengDNNError(f"{key!r} holds {item!r:.40}, but {dtype.name} is needed")
    return array


def _numbers(key: str, array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """A float may round to a narrower float, as in any client. No other value may change."""
    with np.errstate(invalid="ignore", over="ignore"), suppress(OverflowError, ValueError):
        converted = array.astype(dtype.as_numpy_dtype, order="C")
        if array.dtype == converted.dtype:
            return converted
        # Python compares integers with floats exactly, and NumPy does not.
        pairs = zip(array.ravel().tolist(), converted.ravel().tolist(), strict=True)
        if all(
            old == new or (dtype.is_floating and isinstance(old, float) and abs(new) != np.inf)
            for old, new in pairs
        ):
            return converted
    kind = "" if array.dtype == object else f"{array.dtype} "
    raise PengDNNError(f"{key!r} has {kind}values that {dtype.name} cannot hold")


def _listed(names: set[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:_SHOWN_NAMES]))
    return shown + (f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else "")
