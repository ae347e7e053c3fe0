"""The accuracy gate: the most that a score may change by, and what counts against that limit."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from pengdnn.errors import PengDNNError
from pengdnn.jit.dtypes import DType
from pengdnn.precision.answers import Answer

PRECISIONS = {"bf16": DType.BF16, "f16": DType.F16, "int8": DType.I8, "int4": DType.I8}
"""The type of each one's layers. Only tables take 4 bits."""
DEFAULT_MAX_ERROR = 0.01
SHARE_FOR_SEARCH = 0.95
"""The search uses only this share of the limit. The final program orders some sums differently
from the probe, which can flip a rounding."""


def limit_for(
    precision: str, max_error: float | None, *, has_requests: bool, has_labels: bool
) -> float | None:
    """The limit that a user's options ask for. None, for f32, stands for float32's rounding."""
    if precision not in ("f32", *PRECISIONS):
        raise PengDNNError(
            f"unknown precision {precision!r}; there are f32, {', '.join(PRECISIONS)}"
        )
    if not has_requests and (precision != "f32" or has_labels):
        raise PengDNNError("accuracy is measured on real requests: pass them with --inputs")
    if precision == "f32" and max_error is not None:
        raise PengDNNError("--max-error is the limit for a lower --precision")
    check_limit(max_error)
    return None if precision == "f32" else max_error or DEFAULT_MAX_ERROR


def check_limit(max_error: float | None) -> None:
    if max_error is not None and not 0 < max_error < float("inf"):
        raise PengDNNError(f"--max-error must be a number above 0, not {max_error}")


def narrowing_error(narrow: Answer, in_f32: Answer) -> float:
    """An output's largest error, leaving out near-ties that fall the other way even in f32."""
    errors = narrow.errors()
    if not in_f32.is_alike:
        errors = replace(narrow, old=in_f32.new).errors()
    elif narrow.is_alike and (ties := in_f32.differing()).size:
        errors[ties] = np.minimum(errors, replace(narrow, old=in_f32.new).errors())[ties]
    return float(errors.max(initial=0))


def write_gate(file: Path, precision: str, max_error: float) -> None:
    """Records the limit that a model was made for, so that `verify` can apply it again."""
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({"precision": precision, "max_error": max_error}) + "\n")


def read_gate(file: Path) -> float | None:
    try:
        return float(json.loads(file.read_bytes())["max_error"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise PengDNNError(f"{file} is damaged; pass --max-error") from error
