"""Requests for a signature: the user's, checked and converted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.saved_model import dense_inputs
from pengdnn.bridges.tensorflow.model.serving import Request
from pengdnn.bridges.tensorflow.request_files import read_file
from pengdnn.bridges.tensorflow.request_files.fitting import Input, Inputs, Misfit, Part, listed
from pengdnn.bridges.tensorflow.request_files.size import reading
from pengdnn.errors import PengDNNError

_Interfaces = Mapping[str, Inputs | str]
"""By signature: its inputs, or why no file can hold them."""


def read_requests(paths: Iterable[Path], signatures: Mapping[str, Any]) -> dict[str, list[Request]]:
    """The files' requests, in order, for each signature that they fit. Each must fit one."""
    interfaces = {name: _inputs(signature) for name, signature in signatures.items()}
    requests: dict[str, list[Request]] = defaultdict(list)
    for path in paths:
        with reading(path):
            parts = read_file(path)
        for part in parts:
            for name, fitting in _fitting(path, part, interfaces).items():
                requests[name] += fitting
    return dict(requests)


def read_request(path: Path, signatures: Mapping[str, Any]) -> dict[str, Request]:
    """A file's first request."""
    return {name: requests[0] for name, requests in read_requests([path], signatures).items()}


def rows_of(request: Request) -> int:
    return max((len(array) for array in request.values() if array.ndim), default=1)


def _inputs(signature: Any) -> Inputs | str:
    inputs = {}
    for key, info in sorted(dense_inputs(signature).items()):
        if not info.name:
            return f"{key!r} is ragged, which a request file cannot hold"
        dims = tuple(dim.size for dim in info.tensor_shape.dim)
        inputs[key] = Input(
            tf.as_dtype(info.dtype), None if info.tensor_shape.unknown_rank else dims
        )
    return inputs


def _fitting(path: Path, part: Part, interfaces: _Interfaces) -> dict[str, list[Request]]:
    """First come the signatures that use most of it."""
    subject = f"{part.place} of {path}" if part.place else path
    if part.signature and part.signature not in interfaces:
        raise PengDNNError(
            f"{subject} asks for the signature {part.signature!r}, but the model has "
            f"{listed(interfaces)}"
        )
    fitting: dict[str, list[Request]] = {}
    misfits: dict[str, Misfit] = {}
    for name in [part.signature] if part.signature else interfaces:
        if isinstance(inputs := interfaces[name], str):
            misfits[name] = Misfit(inputs)
        elif twins := [other for other in fitting if interfaces[other] == inputs]:
            fitting[name] = fitting[twins[0]]
        else:
            try:
                with reading(path):
                    fitting[name] = part.requests(inputs)
            except Misfit as misfit:
                misfits[name] = misfit
    if not fitting:
        nearest = min(misfits, key=lambda name: misfits[name].missing_share)
        raise PengDNNError(f"{subject} does not fit the signature {nearest!r}: {misfits[nearest]}")
    return dict(sorted(fitting.items(), key=lambda each: -len(interfaces[each[0]])))
