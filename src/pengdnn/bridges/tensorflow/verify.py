"""Checks an optimized model against its source."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.serving import Request, Server, first_line
from pengdnn.errors import PengDNNError

RTOL, ATOL = 1e-4, 1e-5


class Disagreement(PengDNNError):
    """The optimized model does not give the source's results."""


class Transcript:
    """All that the source model was asked, and its answers.

    A freshly loaded model that is asked the same, in the same order, must answer the same, even
    if its signatures change its state.
    """

    def __init__(self, source: Server) -> None:
        self._source = source
        self._calls: list[tuple[str, Request, list[NDArray[Any]] | None]] = []

    def run(self, signature: str, request: Request) -> None:
        results = None
        try:
            results = self._source.run(signature, request)
        finally:
            self._calls.append((signature, request, results))

    def largest_error(self, optimized: Server) -> float:
        errors = [0.0]
        for signature, request, expected in self._calls:
            try:
                actual = optimized.run(signature, request)
            except tf.errors.OpError as error:
                if expected is None:
                    continue
                raise Disagreement(
                    f"the optimized {signature!r} fails, unlike the source: {first_line(error)}"
                ) from error
            if expected is not None:
                errors += self._compare(signature, request, expected, actual)
        return max(errors)

    def _compare(
        self, signature: str, request: Request, expected: list[Any], actual: list[Any]
    ) -> Iterator[float]:
        keys = self._source.output_names(signature).values()
        for key, old, new in zip(
            keys, map(np.asarray, expected), map(np.asarray, actual), strict=True
        ):
            if problem := _difference(old, new):
                is_random = any(map(_difference, expected, self._source.run(signature, request)))
                hint = ". The source also disagrees with itself: is it random, or in training mode?"
                raise Disagreement(
                    f"the optimized model disagrees with the source on {key!r} of {signature!r}: "
                    f"{problem}{hint if is_random else ''}"
                )
            if old.dtype.kind == "f":
                finite = np.isfinite(old)
                yield float(np.abs(old[finite] - new[finite]).max(initial=0))


def _difference(expected: NDArray[Any], actual: NDArray[Any]) -> str | None:
    old, new = np.asarray(expected), np.asarray(actual)
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"{new.dtype}{list(new.shape)} in place of {old.dtype}{list(old.shape)}"
    if old.dtype.kind == "f":
        # Large logits cancel with errors to match, so ATOL counts in units of a typical one.
        typical = np.median(np.abs(old[np.isfinite(old)])) if np.isfinite(old).any() else 0
        agrees = np.isclose(new, old, RTOL, ATOL * max(1.0, float(typical)), equal_nan=True)
    else:
        agrees = np.asarray(new == old)
    if agrees.all():
        return None
    at = tuple(np.argwhere(~agrees)[0])
    return f"{new[at]} in place of {old[at]}, and {np.sum(~agrees)} of {old.size} values differ"
