"""Requests made up for a signature, from nothing or from one of the user's."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.model.body import Tensor
from pengdnn.bridges.tensorflow.model.serving import first_line
from pengdnn.errors import PengDNNError
from pengdnn.requests.fitting import Request

_SAMPLE_BATCH = 32
_SAMPLE_LENGTH = 5
_MOST_ITEMS = 1 << 22  # In all lists of one input of a resized request.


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
    """The request at other batch sizes, which take other paths in the kernels."""
    return filter(None, (with_rows(request, signature, rows) for rows in (131, 11, 1)))


def with_rows(request: Request, signature: Any, rows: int) -> Request | None:
    """The request cut or repeated, if its batch size is free."""
    if set(request) != set(signature.inputs):  # A sparse input's parts have no rows.
        return None
    dims = {key: signature.inputs[key].tensor_shape.dim for key in request}
    free = [
        key for key, x in request.items() if x.ndim and (not dims[key] or dims[key][0].size < 0)
    ]
    if lists := _lists({key: request[key] for key in free}):
        return _with_lists(request, free, lists, rows)
    if not (batch := max((len(request[key]) for key in free), default=0)):
        return None
    picks = np.arange(rows) % batch
    return {k: x[picks] if k in free and len(x) == batch else x for k, x in request.items()}


def _lists(inputs: Request) -> dict[str, NDArray[Any]]:
    """The rows' lengths, for each input that cuts another into rows by offsets or by lengths."""
    found = {}
    for key, x in inputs.items():
        counts = {len(other) for name, other in inputs.items() if name != key}
        if x.ndim != 1 or x.dtype.kind != "i" or not x.size or x.min() < 0:
            continue
        if len(x) > 1 and x[0] == 0 and x[-1] in counts and (np.diff(x) >= 0).all():
            found[key] = np.diff(x)
        elif x.sum() in counts - {1, len(x)}:
            found[key] = x
    return found


def _with_lists(
    request: Request, free: list[str], lists: Mapping[str, NDArray[Any]], rows: int
) -> Request | None:
    """Values stay with their rows, since TensorFlow's ragged kernels trust the offsets, and read
    past the values' end. None where it is unclear which inputs go together."""
    batches = {len(lengths) for lengths in lists.values()}
    if len(batches) > 1:
        return None
    picks, resized = np.arange(rows) % max(batches), dict(request)
    items = {max(batches): picks}
    for key, lengths in lists.items():
        new, starts = lengths[picks], np.cumsum(lengths) - lengths
        if new.sum() > _MOST_ITEMS:
            return None
        offsets = np.append(0, np.cumsum(new))
        own = np.repeat(starts[picks] - offsets[:-1], new) + np.arange(offsets[-1])
        if not np.array_equal(items.setdefault(int(lengths.sum()), own), own):
            return None
        resized[key] = (new if len(request[key]) == len(lengths) else offsets).astype(lengths.dtype)
    for key in free:
        if key not in lists and len(request[key]) in items:
            resized[key] = request[key][items[len(request[key])]]
    return resized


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
