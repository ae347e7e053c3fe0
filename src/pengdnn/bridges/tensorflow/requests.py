"""Requests for a signature: the user's, checked and converted, or samples made up for it."""

import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.body import Tensor
from pengdnn.bridges.tensorflow.serving import Request, first_line
from pengdnn.errors import PengDNNError

_SAMPLE_BATCH = 32
_SAMPLE_LENGTH = 5
_SHOWN_NAMES = 8


def read_request(path: Path, signatures: Mapping[str, Any]) -> dict[str, Request]:
    """The request in an .npz file, for each signature that it fits. It must fit one."""
    arrays = _read_arrays(path)
    fitting, complaints = {}, []
    by_overlap = sorted(signatures.items(), key=lambda item: len(set(item[1].inputs) ^ set(arrays)))
    for name, signature in by_overlap:
        try:
            fitting[name] = _conform(arrays, signature)
        except PengDNNError as error:
            complaints.append(f"{path} does not fit the signature {name!r}: {error}")
    if not fitting:
        raise PengDNNError(complaints[0])
    return fitting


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
    dims = {key: signature.inputs[key].tensor_shape.dim for key in request}
    free = [
        key for key, x in request.items() if x.ndim and (not dims[key] or dims[key][0].size < 0)
    ]
    batch = max((len(request[key]) for key in free), default=0)
    for size in (1, 11, 131) if batch else ():
        rows = np.arange(size) % batch
        yield {k: x[rows] if k in free and len(x) == batch else x for k, x in request.items()}


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    if not path.is_file():
        raise PengDNNError(f"{path} does not exist" if not path.exists() else f"{path} is no file")
    advice = "Write it with numpy.savez(path, **inputs), with strings as 'S' or 'U' arrays"
    if not zipfile.is_zipfile(path):
        raise PengDNNError(f"{path} is not an .npz file. {advice}")
    try:
        with np.load(path) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except Exception as error:  # zipfile, zlib and NumPy each have errors of their own.
        raise PengDNNError(f"cannot read {path} ({error}). {advice}") from error


def _conform(arrays: Mapping[str, NDArray[Any]], signature: Any) -> Request:
    missing, unknown = set(signature.inputs) - set(arrays), set(arrays) - set(signature.inputs)
    if missing:
        spare = f", and has {_listed(unknown)} instead" if unknown else ""
        raise PengDNNError(f"it lacks {_listed(missing)}{spare}")
    return {
        key: _converted(key, arrays[key], info) for key, info in sorted(signature.inputs.items())
    }


def _converted(key: str, array: NDArray[Any], info: Any) -> NDArray[Any]:
    if not info.name:
        raise PengDNNError(f"{key!r} is sparse or ragged, which an .npz file cannot hold")
    shape, dtype = tf.TensorShape(info.tensor_shape), tf.as_dtype(info.dtype)
    if not shape.is_compatible_with(array.shape):
        raise PengDNNError(f"{key!r} has shape {array.shape}, but {shape} is needed")
    if dtype == tf.string and array.dtype.kind in "SU":
        return np.asarray(np.strings.encode(array) if array.dtype.kind == "U" else array).astype(
            object
        )
    if dtype != tf.string and array.dtype.kind in "biuf":
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(dtype.as_numpy_dtype, order="C")
        if (dtype.is_floating and array.dtype.kind == "f") or np.array_equal(converted, array):
            return converted
        raise PengDNNError(f"{key!r} has {array.dtype} values that {dtype.name} cannot hold")
    raise PengDNNError(f"{key!r} has type {array.dtype}, but {dtype.name} is needed")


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
