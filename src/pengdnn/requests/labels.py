"""Files with a 0 or 1 for each row of the requests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.errors import PengDNNError
from pengdnn.requests import npz
from pengdnn.requests.size import check_size, reading, text_bytes

Labels = Mapping[str | None, NDArray[np.bool_]]
"""By output. Those under None are for any output."""

_RULE = "the labels must be 0 and 1, with some of each"


def read_labels(path: Path | None) -> Labels:
    if path is None:
        return {}
    with reading(path):
        if path.suffix.lower() in (".npz", ".npy"):
            with npz.opened(path) as archive:
                stored = dict(archive)
                check_size(sum(each.size for each in stored.values()))
                arrays = {key: each.read(_truths) for key, each in stored.items()}
        else:
            arrays = {"": _truths(_numbers(text_bytes(path)))}
        if not arrays or any(x.all() or not x.any() for x in arrays.values()):
            raise PengDNNError(_RULE)
    return {key if len(arrays) > 1 else None: x.ravel() for key, x in arrays.items()}


def _numbers(content: bytes) -> NDArray[Any]:
    try:
        return np.array(content.decode("utf-8-sig").split(), float)
    except ValueError as error:
        raise PengDNNError(
            f"{error!s:.100}. Labels come as .npy, .npz, or UTF-8 text with only a number to a line"
        ) from error


def _truths(values: NDArray[Any]) -> NDArray[np.bool_]:
    if not np.all((values == 0) | (values == 1)):
        raise PengDNNError(_RULE)
    return np.asarray(values == 1)
