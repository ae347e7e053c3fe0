"""One output from both models, and how far apart the two may be."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.requests.fitting import Request, is_float

RTOL, ATOL = 1e-4, 1e-5


@dataclass(frozen=True, eq=False)
class Call:
    """One request to the source model, with its results."""

    signature: str
    request: Request
    results: list[NDArray[Any]] | None
    """None if the source rejected it."""
    is_given: bool = False
    """It is one of the user's requests, as they gave it."""
    probe: str = ""
    """What is unusual about it, if it is a probe."""


@dataclass(frozen=True, eq=False)
class Answer:
    """One output for one call, from both models."""

    call: Call
    position: int
    """The output's place among the call's results."""
    output: str
    old: NDArray[Any]
    new: NDArray[Any]
    max_error: float | None = None
    """The most that a score may change by. None stands for float32's rounding."""

    @property
    def is_score(self) -> bool:
        return is_score(self.old.dtype)

    @property
    def is_alike(self) -> bool:
        """Whether type and shape match. Empty results match, as no client can tell them apart."""
        old, new = self.old, self.new
        return old.dtype == new.dtype and (old.shape == new.shape or old.size == new.size == 0)

    def errors(self) -> NDArray[np.float64]:
        """Each value's error, flat. Anything but a score is either the same or infinitely wrong."""
        if not self.is_alike:
            return np.array([np.inf])
        return distance(self.old.ravel(), self.new.ravel())

    @property
    def tolerance(self) -> NDArray[np.float64]:
        """The error allowed for each of the source's values, flat."""
        if not self.is_score or self.max_error is not None:
            return np.broadcast_to(self.max_error or 0.0, self.old.size)
        sizes = np.abs(widened(self.old.ravel()))
        is_finite = np.isfinite(sizes)
        # Large logits cancel with errors to match, so ATOL counts in units of a typical one.
        typical = np.median(sizes[is_finite]) if is_finite.any() else 0
        usual = RTOL * sizes + ATOL * max(1.0, float(typical))
        # Where a probe is outside the model's domain, there is no score to keep.
        return np.where(is_finite, usual, np.inf if self.call.probe else 0)

    def differing(self) -> NDArray[np.intp]:
        """The flat positions of errors beyond the tolerance. Empty if types or shapes differ."""
        if not self.is_alike:
            return np.zeros(0, np.intp)
        return np.flatnonzero(self.errors() > self.tolerance)

    @property
    def agrees(self) -> bool:
        return self.is_alike and not self.differing().size

    def describe(self, positions: NDArray[np.intp]) -> str:
        """The worst of the differences at these positions."""
        old, new = self.old, self.new
        if not self.is_alike:
            return f"{new.dtype}{list(new.shape)} in place of {old.dtype}{list(old.shape)}"
        at = positions[np.argmax(self.errors()[positions])]
        by = f" by more than {self.max_error:g}" if self.max_error and self.is_score else ""
        share = f"{len(positions)} of {old.size}"
        return f"{new.flat[at]} in place of {old.flat[at]}, and {share} values differ{by}"


def is_score(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "c" or is_float(dtype)


def distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    if not is_score(a.dtype):
        return np.where(a == b, 0, np.inf)
    a, b = widened(a), widened(b)
    with np.errstate(invalid="ignore", over="ignore"):
        apart = np.abs(a - b)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isnan(apart), np.inf, apart))


def largest_error(answers: Iterable[Answer]) -> float:
    """The largest finite error, among answers that the check has accepted."""
    errors = (answer.errors() for answer in answers)
    return max((float(each.max(initial=0, where=each < np.inf)) for each in errors), default=0.0)


def as_arrays(results: Iterable[object]) -> list[NDArray[Any]]:
    """A host may give a scalar string as plain bytes."""
    return [np.asarray(each, object if isinstance(each, bytes) else None) for each in results]


def widened(scores: NDArray[Any]) -> NDArray[Any]:
    return scores.astype(np.complex128 if scores.dtype.kind == "c" else np.float64)
