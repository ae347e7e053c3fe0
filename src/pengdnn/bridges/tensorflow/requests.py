"""Requests for a signature: the user's, checked and converted, or samples made up for it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.body import Tensor
from pengdnn.bridges.tensorflow.request_files import read_file
from pengdnn.bridges.tensorflow.saved_model import dense_inputs
from pengdnn.bridges.tensorflow.serving import Request, first_line
from pengdnn.errors import PengDNNError

_SAMPLE_BATCH = 32
_SAMPLE_LENGTH = 5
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


def sample_request(
    run: Callable[[str, Request], object], name: str, signature: Any, id_limits: Mapping[str, int]
) -> Request:
    """A request that the model accepts. Plainer ones are tried until it does."""
    inputs = sorted(signature.inputs.items())
    advice = f"cannot make up a request for the signature {name!r}: {{}}. Pass one with --inputs"
    for key, info in inputs:
        if not info.name or info.tensor_shape.unknown_rank:
            what = "has no known rank" if info.name else "is sparse or ragged"
            raise PengDNNError(advice.format(f"its input {key!r} {what}"))

    rng, refusal = np.random.default_rng(0), ""
    for batch, limits in (_SAMPLE_BATCH, id_limits), (1, id_limits), (_SAMPLE_BATCH, {}), (1, {}):
        request = {key: _sample(rng, info, batch, limits) for key, info in inputs}
        try:
            run(name, request)
            return request
        except tf.errors.OpError as error:
            refusal = first_line(error)
    raise PengDNNError(advice.format(f"the model rejects random inputs ({refusal})"))


def variations(request: Request, signature: Any) -> Iterator[Request]:
    """The request cut and repeated to other batch sizes, which take other paths in the kernels."""
    if set(request) != set(signature.inputs):  # A sparse input's parts have no rows.
        return
    dims = {key: signature.inputs[key].tensor_shape.dim for key in request}
    free = [
        key for key, x in request.items() if x.ndim and (not dims[key] or dims[key][0].size < 0)
    ]
    batch = max((len(request[key]) for key in free), default=0)
    for size in (131, 11, 1) if batch else ():
        rows = np.arange(size) % batch
        yield {k: x[rows] if k in free and len(x) == batch else x for k, x in request.items()}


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


def _sample(
    rng: np.random.Generator, info: Any, batch: int, id_limits: Mapping[str, int]
) -> NDArray[Any]:
    dtype, dims = tf.as_dtype(info.dtype), [dim.size for dim in info.tensor_shape.dim]
    shape = [d if d >= 0 else _SAMPLE_LENGTH if axis else batch for axis, d in enumerate(dims)]
    if dtype == tf.string:
        return np.array(rng.integers(0, 1000, shape)).astype("S").astype(object)
    if dtype.is_integer:
        limit = id_limits.get(Tensor.parse(info.name).node, min(id_limits.values(), default=2))
        return np.array(rng.integers(0, max(min(limit, dtype.max), 1), shape), dtype.as_numpy_dtype)
    values = np.array(rng.random(shape))
    return np.array(values < 0.5 if dtype.is_bool else values, dtype.as_numpy_dtype)


def _listed(names: set[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:_SHOWN_NAMES]))
    return shown + (f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else "")
