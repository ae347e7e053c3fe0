"""The formats that requests come in. `requests` then fits their arrays to a signature."""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.npz import read_npz
from pengdnn.bridges.tensorflow.serving import Request, first_line
from pengdnn.errors import PengDNNError

_EXAMPLES_PER_REQUEST = 256


@dataclass(frozen=True)
class Arrays:
    """One request. A signature's only input need not be named."""

    content: Request | NDArray[Any]
    signature: str | None = None

    def requests(self, inputs: Mapping[str, Any]) -> Iterator[Request]:
        if isinstance(self.content, Mapping):
            yield self.content
        elif len(inputs) == 1:
            yield dict.fromkeys(inputs, self.content)
        else:
            raise PengDNNError(f"it names no input, and there are {len(inputs)}")


@dataclass(frozen=True)
class Examples:
    """Rows of requests: whole for a model that parses them, and otherwise a feature per input."""

    records: list[bytes]
    signature: None = None

    @cached_property
    def _features(self) -> list[Any]:
        try:
            return [tf.train.Example.FromString(r).features.feature for r in self.records]
        except DecodeError as error:
            raise PengDNNError("its records are not tf.Examples") from error

    def requests(self, inputs: Mapping[str, Any]) -> Iterator[Request]:
        named = [key for key in inputs if any(key in row for row in self._features)]
        if not named and [info.dtype for info in inputs.values()] == [tf.string]:
            columns = dict.fromkeys(inputs, np.array(self.records, object))
        else:
            columns = {key: self._column(key, inputs[key]) for key in named}
        batches = (dim.size for info in inputs.values() for dim in info.tensor_shape.dim[:1])
        step = next((size for size in batches if size > 0), _EXAMPLES_PER_REQUEST)
        for start in range(0, len(self.records), step):
            yield {key: column[start : start + step] for key, column in columns.items()}

    def _column(self, key: str, info: Any) -> NDArray[Any]:
        rows = [_values(row[key]) if key in row else [] for row in self._features]
        for number, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise PengDNNError(
                    f"{key!r} has {len(rows[0])} values in example 1 and {len(row)} in example "
                    f"{number + 1}. Pad it as the model expects"
                )
        column = np.array(rows, object)
        try:
            return column.reshape(len(rows), *(dim.size for dim in info.tensor_shape.dim[1:]))
        except ValueError:
            return column  # The check of its shape gives the message.


def read_file(path: Path) -> Arrays | Examples:
    if not path.is_file():
        raise PengDNNError(f"{path} does not exist" if not path.exists() else f"{path} is no file")
    match path.suffix.lower():
        case ".npz":
            return Arrays(read_npz(path))
        case ".json":
            try:
                return parse_rest(path.read_bytes())
            except PengDNNError as error:
                raise PengDNNError(f"cannot read {path}: {error}") from error
    return Examples(_read_records(path))


def parse_rest(text: bytes) -> Arrays:
    """The body of a call to TensorFlow Serving's `predict`."""
    try:
        body = json.loads(text, object_pairs_hook=_json_object)
    except (ValueError, RecursionError) as error:
        raise PengDNNError(f"it is not valid JSON ({error})") from error
    if not isinstance(body, dict) or ("instances" in body) == ("inputs" in body):
        raise PengDNNError('it must be an object with either "instances" or "inputs"')
    content = body["inputs"] if "inputs" in body else _columns(body["instances"])
    signature = str(name) if (name := body.get("signature_name")) else None
    if isinstance(content, dict):
        return Arrays({key: np.array(x, object) for key, x in content.items()}, signature)
    return Arrays(np.array(content, object), signature)


def _json_object(pairs: list[tuple[str, Any]]) -> object:
    match pairs:
        case [("b64", str(text))]:
            return base64.b64decode(text, validate=True)
    if len(members := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} appears twice in an object")
    return members


def _columns(instances: Any) -> Any:
    if not isinstance(instances, list) or not instances:
        raise PengDNNError('"instances" must be a list of at least one row')
    if not all(isinstance(row, dict) for row in instances):
        return instances
    for number, row in enumerate(instances):
        if odd := sorted(row.keys() ^ instances[0].keys()):
            raise PengDNNError(f"only one of instances 1 and {number + 1} has {odd[0]!r}")
    return {key: [row[key] for row in instances] for key in instances[0]}


def _read_records(path: Path) -> list[bytes]:
    compression = "GZIP" if path.suffix.lower() == ".gz" else ""
    try:
        records = list(tf.compat.v1.io.tf_record_iterator(str(path), compression))
    except tf.errors.OpError as error:
        raise PengDNNError(
            f"{path} is neither named .npz or .json, nor whole TFRecords ({first_line(error)})"
        ) from error
    if not records:
        raise PengDNNError(f"{path} holds no records")
    return records


def _values(feature: Any) -> list[Any]:
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []
