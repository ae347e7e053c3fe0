"""Importing this registers pengdnn's op, after which TensorFlow loads optimized models as usual."""

import os
from collections.abc import Iterable
from pathlib import Path

from pengdnn.bridges.model_folders import highest_version
from pengdnn.bridges.tensorflow import op_library, optimizer
from pengdnn.bridges.tensorflow.optimizer import Report
from pengdnn.log import verbose

__all__ = ["Report", "optimize"]

_Path = str | os.PathLike[str]

op_library.register()


def optimize(
    model_dir: _Path,
    out_dir: _Path,
    *,
    inputs: _Path | Iterable[_Path] | None = None,
    targets: Iterable[str] = (),
    precision: str = "f32",
    max_error: float | None = None,
    labels: _Path | None = None,
) -> Report:
    """Write a faster copy of a SavedModel, once it has been checked against the source.

    If `model_dir` holds numbered versions, the highest is taken, which `Report.source` names.
    `inputs` names files of requests; without it, one is made up from the signature.
    `targets` names the CPUs to compile for, and defaults to this one.
    `precision` may be "bf16", "f16", "int8" or "int4", for what keeps scores within `max_error`.
    `labels` names a file with a 0 or 1 for each row of `inputs`, for the AUC.
    Raises PengDNNError, with nothing written, if the job cannot be done or the models disagree.
    """
    files = [inputs] if isinstance(inputs, str | os.PathLike) else inputs or ()
    options = optimizer.Options(
        inputs=list(map(Path, files)),
        targets=targets.split(",") if isinstance(targets, str) else targets,
        precision=precision,
        max_error=max_error,
        labels=None if labels is None else Path(labels),
    )
    return optimizer.optimize(highest_version(Path(model_dir)), Path(out_dir), options, verbose)
