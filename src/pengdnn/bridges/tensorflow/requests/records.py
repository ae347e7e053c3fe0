"""TFRecords: of examples, which are rows, or of TensorFlow Serving's logs, which are requests."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from tensorflow.core.framework.tensor_pb2 import TensorProto

from pengdnn.bridges.tensorflow.model.serving import first_line
from pengdnn.bridges.tensorflow.requests.prediction_log import PredictionLog
from pengdnn.errors import PengDNNError
from pengdnn.requests.fitting import (
    ROWS_PER_REQUEST,
    Input,
    Inputs,
    Misfit,
    Part,
    Request,
    as_rows,
    check_names,
    conform,
    fitted_shape,
    in_batches,
    unnamed,
)
from pengdnn.requests.size import (
    MOST_BYTES,
    VALUE_BYTES,
    check_file_size,
    check_size,
    is_gzip,
)


def read_records(path: Path) -> list[Part]:
    check_file_size(path, MOST_BYTES)
    try:
        compression = "GZIP" if is_gzip(path) else ""
        records = list(tf.compat.v1.io.tf_record_iterator(bytes(path), compression))
    except tf.errors.OpError as error:
        raise PengDNNError(
            "it is neither named .npz, .json, .jsonl, .csv or .parquet, nor whole TFRecords "
            f"({first_line(error)})"
        ) from error
    if not records:
        raise PengDNNError("it holds no records")
    if _logged_request(records[0]) is None:
        return [Part(partial(_examples, records))]
    return list(_logs(records))


def _examples(records: list[bytes], inputs: Inputs) -> list[Request]:
    """A model that parses examples gets them serialized. Any other gets a feature an input."""

    def request(rows: slice) -> Request:
        examples = _features(records[rows])
        check_names(_names(examples), inputs)
        columns = {key: _column(key, examples, rows.start + 1, inputs[key]) for key in inputs}
        return conform(columns, inputs)

    is_parsed = [each.is_text for each in inputs.values()] == [True]
    with suppress(Misfit):  # The model may parse other messages, such as lists with a context.
        is_parsed &= not inputs.keys() & _names(_features(records[:ROWS_PER_REQUEST]))
    if is_parsed:
        return in_batches(len(records), inputs, lambda rows: _serialized(records[rows], inputs))
    return in_batches(len(records), inputs, request)


def _serialized(examples: list[bytes], inputs: Inputs) -> Request:
    return conform(unnamed(np.array(examples, object), inputs), inputs)


def _features(records: list[bytes]) -> list[Any]:
    try:
        return [tf.train.Example.FromString(record).features.feature for record in records]
    except DecodeError as error:
        raise Misfit("its records are not tf.Examples or PredictionLogs") from error


def _names(examples: list[Any]) -> set[str]:
    return set().union(*examples)


def _column(key: str, examples: list[Any], first: int, wanted: Input) -> NDArray[Any]:
    rows = [_values(example[key]) if key in example else [] for example in examples]
    for number, row in enumerate(rows, first):
        if len(row) != len(rows[0]):
            raise Misfit(
                f"{key!r} has {len(rows[0])} values in example {first} and {len(row)} in example "
                f"{number}. Pad it as the model expects"
            )
    return as_rows(np.array(rows, object), wanted)


def _values(feature: Any) -> list[Any]:
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def _logged_request(record: bytes) -> Any:
    """The request in a log, or None. A SequenceExample may parse as a log that names no model."""
    try:
        log = PredictionLog.FromString(record)
    except DecodeError:
        return None
    for field, entry in log.ListFields():
        request = entry.request
        if field.name in ("predict_log", "multi_inference_log"):
            return request
        is_nameless = not (request.model_spec.name or request.model_spec.signature_name)
        if request.input.ListFields() and not (is_nameless and request.HasField("model_spec")):
            return request
    return None


def _logs(records: list[bytes]) -> Iterator[Part]:
    size = 0
    for number, record in enumerate(records, 1):
        place, request = f"record {number}", _logged_request(record)
        if request is None:
            raise PengDNNError(f"{place} is no log of a Predict, Classify or Regress request")
        if hasattr(request, "inputs"):
            tensors = {each.key: _tensor(each.value, place) for each in request.inputs}
            size += sum(map(_expanded_size, tensors.values()))
            requests = partial(_predicted, tensors)
        else:
            lists = request.input.example_list, request.input.example_list_with_context
            size += len(record) + len(lists[1].context) * len(lists[1].examples)
            requests = partial(_classified, lists)
        check_size(size)
        for task in getattr(request, "tasks", [request]):
            yield Part(requests, task.model_spec.signature_name or None, place)


def _tensor(content: bytes, place: str) -> Any:
    try:
        return TensorProto.FromString(content)
    except DecodeError as error:
        raise PengDNNError(f"{place} is damaged ({error})") from error


def _shape(tensor: Any) -> tuple[int, ...]:
    return tuple(dim.size for dim in tensor.tensor_shape.dim)


def _expanded_size(tensor: Any) -> int:
    """The bytes of a decoded TensorProto, whose last value is repeated to fill its shape."""
    last = len(tensor.string_val[-1]) if tensor.string_val else 0
    count = abs(math.prod(_shape(tensor)))
    return int(count * VALUE_BYTES + max(count - len(tensor.string_val), 0) * last)


def _predicted(tensors: dict[str, Any], inputs: Inputs) -> list[Request]:
    check_names(tensors, inputs)
    for key, wanted in inputs.items():
        fitted_shape(key, _shape(tensors[key]), wanted)
    try:
        arrays = {key: tf.make_ndarray(tensors[key]) for key in inputs}
    except (ValueError, TypeError, KeyError) as error:
        raise Misfit(f"a tensor's values do not match its type and shape ({error})") from error
    return [conform(arrays, inputs)]


def _classified(lists: tuple[Any, ...], inputs: Inputs) -> list[Request]:
    """Serving puts the context in front of each example, which merges the two."""
    examples = [each.context + example for each in lists for example in each.examples]
    return [_serialized(examples, inputs)]
