"""Files with a 0 or 1 for each row of the requests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.npz import read_npz
from pengdnn.errors import PengDNNError

Labels = Mapping[str | None, NDArray[np.bool_]]
"""By output. Those under None are for any output."""


def read_labels(path: Path | None) -> Labels:
    if path is None:
        return {}
    arrays: dict[Any, NDArray[Any]]
    if not path.is_file():
        raise PengDNNError(f"{path} does not exist" if not path.exists() else f"{path} is no file")
    try:
        match path.suffix.lower():
            case ".npz":
                arrays = read_npz(path)
            case ".npy":
                arrays = {None: np.load(path)}
            case _:
                arrays = {None: np.array(path.read_text("utf-8-sig").split(), float)}
    except (ValueError, EOFError) as error:
        raise PengDNNError(
            f"cannot read {path} ({error}). Labels come as .npy, .npz, or text with one to a line"
        ) from error
    if not arrays or any(set(array.ravel().tolist()) != {0, 1} for array in arrays.values()):
        raise PengDNNError(f"the labels in {path} must be 0 and 1, with some of each")
    return {key if len(arrays) > 1 else None: x.ravel() == 1 for key, x in arrays.items()}
