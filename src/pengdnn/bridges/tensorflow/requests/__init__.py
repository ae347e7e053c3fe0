"""Request files for a SavedModel: the formats of `pengdnn.requests`, and TFRecords."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pengdnn.bridges.tensorflow.model.saved_model import dense_inputs
from pengdnn.bridges.tensorflow.requests.records import read_records
from pengdnn.requests import files
from pengdnn.requests.fitting import Input, Inputs, Request


def read_requests(paths: Iterable[Path], signatures: Mapping[str, Any]) -> dict[str, list[Request]]:
    """The files' requests, in order, for each SignatureDef that they fit. Each must fit one."""
    described = {name: _inputs(signature) for name, signature in signatures.items()}
    return files.read_requests(paths, described, read_records)


def read_request(path: Path, signatures: Mapping[str, Any]) -> dict[str, Request]:
    """A file's first request, for each signature that it fits."""
    return {name: requests[0] for name, requests in read_requests([path], signatures).items()}


def _inputs(signature: Any) -> Inputs | str:
    inputs = {}
    for key, info in sorted(dense_inputs(signature).items()):
        if not info.name:
            return f"{key!r} is ragged, which a request file cannot hold"
        if not (dtype := tf.as_dtype(info.dtype)).is_numpy_compatible:
            return f"{key!r} is a {dtype.name}, which a request file cannot hold"
        dims = tuple(dim.size for dim in info.tensor_shape.dim)
        inputs[key] = Input(
            np.dtype(dtype.as_numpy_dtype), None if info.tensor_shape.unknown_rank else dims
        )
    return inputs
