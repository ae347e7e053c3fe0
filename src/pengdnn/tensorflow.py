"""Importing this registers pengdnn's op, after which TensorFlow loads optimized models as usual."""

import os
from collections.abc import Iterable
from pathlib import Path

from pengdnn.bridges.tensorflow import op_library, optimizer
from pengdnn.bridges.tensorflow.optimizer import Report
from pengdnn.log import verbose

__all__ = ["Report", "optimize"]

op_library.register()


def optimize(
    model_dir: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    *,
    inputs: str | os.PathLike[str] | None = None,
    targets: Iterable[str] = (),
) -> Report:
    """Write a faster copy of a SavedModel, once it has been checked against the source.

    `inputs` is an .npz file with one request; without it, one is made up from the signature.
    `targets` names the CPUs to compile for, and defaults to this one.
    Raises PengDNNError, with nothing written, if the job cannot be done or the models disagree.
    """
    request = None if inputs is None else Path(inputs)
    names = targets.split(",") if isinstance(targets, str) else targets
    return optimizer.optimize(Path(model_dir), Path(out_dir), request, names, verbose)
