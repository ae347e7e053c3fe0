"""Checks an optimized model against its source."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from pengdnn.bridges.tensorflow.samples import variations
from pengdnn.bridges.tensorflow.serving import Request, Server, first_line
from pengdnn.errors import PengDNNError

RTOL, ATOL = 1e-4, 1e-5


class Disagreement(PengDNNError):
    """The optimized model does not give the source's results."""


@dataclass(frozen=True, eq=False)
class Call:
    signature: str
    request: Request
    results: list[NDArray[Any]] | None
    """None if the source rejected it."""
    is_given: bool
    """It is one of the user's requests, as they gave it."""


@dataclass(frozen=True)
class Answer:
    """One output for one call, from both models."""

    call: Call
    output: str
    old: NDArray[Any]
    new: NDArray[Any]

    @property
    def is_score(self) -> bool:
        return self.old.dtype.kind == "f"

    def errors(self) -> NDArray[np.float64]:
        """A class or an index flips where scores tie, so it counts only if there are no scores."""
        if (self.old.shape, self.old.dtype) != (self.new.shape, self.new.dtype):
            return np.array(np.inf)
        if not self.is_score:
            has_scores = any(result.dtype.kind == "f" for result in self.call.results or ())
            return np.where((self.old == self.new) | has_scores, 0, np.inf)
        with np.errstate(invalid="ignore"):
            errors = np.abs(self.old.astype(np.float64) - self.new)
        is_same = (self.old == self.new) | (np.isnan(self.old) & np.isnan(self.new))
        return np.where(is_same, 0, np.where(np.isnan(errors), np.inf, errors))

    def difference(self, max_error: float | None) -> str | None:
        """With no `max_error`, anything beyond float32's rounding."""
        old, new = self.old, self.new
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            return f"{new.dtype}{list(new.shape)} in place of {old.dtype}{list(old.shape)}"
        if max_error is not None:
            agrees = self.errors() <= max_error
        elif self.is_score:
            # Large logits cancel with errors to match, so ATOL counts in units of a typical one.
            typical = np.median(np.abs(old[np.isfinite(old)])) if np.isfinite(old).any() else 0
            agrees = np.isclose(new, old, RTOL, ATOL * max(1.0, float(typical)), equal_nan=True)
        else:
            agrees = np.asarray(new == old)
        if agrees.all():
            return None
        at = np.unravel_index(np.argmax(np.where(agrees, -1, self.errors())), old.shape)
        by = "" if max_error is None else f" by more than {max_error:g}"
        share = f"{np.sum(~agrees)} of {old.size}"
        return f"{new[at]} in place of {old[at]}, and {share} values differ{by}"


def largest_error(answers: Iterable[Answer]) -> float:
    return max((float(answer.errors().max(initial=0)) for answer in answers), default=0.0)


class Transcript:
    """All that the source model was asked, and its answers.

    A freshly loaded model that is asked the same, in the same order, must answer the same, even
    if its signatures change its state.
    """

    def __init__(self, source: Server) -> None:
        self._source = source
        self.calls: list[Call] = []

    def run(self, signature: str, request: Request, is_given: bool = False) -> None:
        results = None
        try:
            results = list(map(_array, self._source.run(signature, request)))
        finally:
            self.calls.append(Call(signature, request, results, is_given))

    def run_given(self, signature: str, requests: list[Request]) -> None:
        for number, request in enumerate(requests, 1):
            try:
                self.run(signature, request, is_given=True)
            except tf.errors.OpError as error:
                which = f"request {number}" if len(requests) > 1 else "the request"
                raise PengDNNError(
                    f"the source model rejects {which}: {first_line(error)}"
                ) from error

    def run_variations(self, signature: str, request: Request) -> None:
        for variation in variations(request, self._source.signatures[signature]):
            with suppress(tf.errors.OpError):
                self.run(signature, variation)

    def accepted(self, signature: str) -> list[Request]:
        return [c.request for c in self.calls if c.signature == signature and c.results is not None]

    def answers(self, optimized: Server) -> Iterator[Answer]:
        for call in self.calls:
            try:
                results = optimized.run(call.signature, call.request)
            except tf.errors.OpError as error:
                if call.results is None:
                    continue
                raise Disagreement(
                    f"the optimized {call.signature!r} fails, unlike the source: "
                    f"{first_line(error)}"
                ) from error
            yield from self._paired(call, results)

    def check(self, optimized: Server, max_error: float | None = None) -> list[Answer]:
        answers = list(self.answers(optimized))
        for answer in answers:
            if problem := answer.difference(max_error):
                raise Disagreement(
                    f"the optimized model disagrees with the source on {answer.output!r} of "
                    f"{answer.call.signature!r}: {problem}{self._doubt_about(answer.call)}"
                )
        return answers

    def _doubt_about(self, call: Call) -> str:
        """Why the source's own answer may be the wrong one."""
        again = self._paired(call, self._source.run(call.signature, call.request))
        if any(each.difference(None) for each in again):
            return ". The source also disagrees with itself: is it random, or in training mode?"
        if IsMklEnabled():
            return (
                ". TensorFlow is using oneDNN, whose rewrites change some models' results: "
                "to rule that out, set TF_ENABLE_ONEDNN_OPTS=0"
            )
        return ""

    def _paired(self, call: Call, results: list[NDArray[Any]]) -> Iterator[Answer]:
        if call.results is not None:
            keys = self._source.output_names(call.signature).values()
            for key, old, new in zip(keys, call.results, results, strict=True):
                yield Answer(call, key, old, _array(new))


def _array(result: object) -> NDArray[Any]:
    """A session gives a scalar string as plain bytes."""
    return np.asarray(result, object if isinstance(result, bytes) else None)
