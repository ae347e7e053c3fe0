"""What the source model answers, and the verdict on another model's answers."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from pengdnn.bridges.tensorflow.check import plain, ties
from pengdnn.bridges.tensorflow.check.flow import Flow
from pengdnn.bridges.tensorflow.check.probes import probes
from pengdnn.bridges.tensorflow.check.samples import variations
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.bridges.tensorflow.model.serving import Server, first_line
from pengdnn.bridges.tensorflow.op_library import fallback_count
from pengdnn.errors import PengDNNError
from pengdnn.precision.answers import Answer, Call, as_arrays
from pengdnn.requests.fitting import Request

# A trace has TensorFlow optimize the graph again. More nodes leave no room for large probes anyway.
_MOST_TRACED_NODES = 5000
_RANDOM = ". The source also disagrees with itself: is it random, or in training mode?"
_ONEDNN_UNKNOWN = (
    ". TensorFlow is using oneDNN, which changes some models' results, and a run without it "
    "failed ({}). To rule it out, set TF_ENABLE_ONEDNN_OPTS=0"
)
_ONEDNN_DIFFERS = (
    "With oneDNN, which is on here, stock TensorFlow gives other results for {!r}. The optimized "
    "model gives those of TensorFlow's own kernels, as stock does with TF_ENABLE_ONEDNN_OPTS=0."
)
_ONEDNN_REMAINS = (
    ". oneDNN changes the source's results here, and may change those of the nodes left to "
    "TensorFlow. To rule it out, set TF_ENABLE_ONEDNN_OPTS=0"
)
_ONEDNN_REJECTS = ". Only oneDNN's kernels fail on it: set TF_ENABLE_ONEDNN_OPTS=0"
_TIES = "Some values of {!r} differ where the order of a sum decides them, as at a near-tie."
_FALLS_BACK = (
    "A region left some of the requests to TensorFlow's own kernels, as their shapes are not the "
    "declared ones or a top-k met NaN. Those gain no speed, and did not check our kernels."
)
_REJECTS = "Unlike the source, the optimized {!r} rejects {}: {}"


class Disagreement(PengDNNError):
    """The optimized model does not give the source's results."""


class Answering(Protocol):
    def run(self, signature: str, request: Request) -> list[NDArray[Any]]:
        """Raises tf.errors.OpError for a request that it rejects."""


@dataclass
class Replay:
    """What a model made of the transcript's calls."""

    answers: list[Answer] = field(default_factory=list)
    """For probes, only those that differ."""
    rejected: dict[Call, str] = field(default_factory=dict)
    """The probes that only the source accepts, with the error."""


class Transcript:
    """All that the source model was asked, and its answers.

    A freshly loaded model that is asked the same, in the same order, must answer the same, even
    if its signatures change its state. Probes come last, so that a replay can stop before them.
    """

    def __init__(self, model: SavedModel, source: Server) -> None:
        self._model, self._source = model, source
        self._flow = cache(partial(Flow, model))
        self._calls: list[Call] = []
        self._notes: dict[str, None] = {}
        self._excused: dict[tuple[Call, int], NDArray[Any]] = {}
        """Results that rounding explained, by call and output. Another target may repeat them."""

    @property
    def notes(self) -> list[str]:
        """What the user should know of the differences that were accepted."""
        return list(self._notes)

    def run(
        self, signature: str, request: Request, is_given: bool = False, probe: str = ""
    ) -> None:
        results = None
        try:
            results = as_arrays(self._source.run(signature, request))
        finally:
            self._calls.append(Call(signature, request, results, is_given, probe))

    def run_given(self, signature: str, requests: list[Request]) -> None:
        for number, request in enumerate(requests, 1):
            try:
                self.run(signature, request, is_given=True)
            except tf.errors.OpError as error:
                which = f"request {number}" if len(requests) > 1 else "the request"
                raise PengDNNError(
                    f"the source model rejects {which}: {first_line(error)}"
                ) from error

    def cause_of_rejection(self) -> str:
        """To add to a message, if it is oneDNN that has kept the source from serving anything."""
        rejected = [call for call in self._calls if call.results is None and not call.probe]
        with suppress(PengDNNError):
            if rejected and IsMklEnabled() and any(plain.results(self._model.folder, rejected)):
                return _ONEDNN_REJECTS
        return ""

    def run_variations(self, signature: str, request: Request) -> None:
        for variation in variations(request, self._source.signatures[signature]):
            with suppress(tf.errors.OpError):
                self.run(signature, variation)

    def run_probes(self, signature: str, request: Request) -> None:
        def trace(resized: Request) -> list[Any]:
            self._calls.append(Call(signature, resized, None, probe="a trace"))
            return self._source.trace(signature, resized)

        flow = self._flow(signature)
        tracer = trace if flow.node_count <= _MOST_TRACED_NODES else None
        for purpose, forms in probes(
            request, self._source.signatures[signature], flow.uses, tracer
        ):
            for form in forms:
                with suppress(tf.errors.OpError):
                    self.run(signature, form, probe=purpose)
                    break

    def accepted(self, signature: str) -> list[Request]:
        """The requests that the source accepted, without the probes."""
        calls = (c for c in self._calls if c.signature == signature and not c.probe)
        return [call.request for call in calls if call.results is not None]

    def replay(self, optimized: Answering, max_error: float | None = None) -> Replay:
        """A `max_error` is for requests like the user's, so with one the probes are left out."""
        replay, fallbacks = Replay(), fallback_count()
        self._replay((call for call in self._calls if not call.probe), optimized, max_error, replay)
        if fallback_count() > fallbacks:
            self._notes[_FALLS_BACK] = None
        if not max_error:
            self._replay((call for call in self._calls if call.probe), optimized, None, replay)
        return replay

    def _replay(
        self, calls: Iterable[Call], optimized: Answering, max_error: float | None, replay: Replay
    ) -> None:
        for call in calls:
            try:
                results = optimized.run(call.signature, call.request)
            except tf.errors.OpError as error:
                if call.results is not None and not call.probe:
                    raise _failure(call, first_line(error)) from error
                if call.results is not None:
                    replay.rejected[call] = first_line(error)
            else:
                answers = self._paired(call, results, max_error)
                replay.answers += (each for each in answers if not (call.probe and each.agrees))

    def is_limited(self, answer: Answer) -> bool:
        """Under a `max_error`, a class or an index may follow the scores that decide it."""
        if answer.is_score or answer.max_error is None:
            return True
        signature, old, new = answer.call.signature, answer.old, answer.new
        name = list(self._source.output_names(signature))[answer.position]
        is_same_kind = (old.dtype, old.ndim) == (new.dtype, new.ndim)
        return not (is_same_kind and name in self._flow(signature).decisions)

    def judge(self, replay: Replay) -> list[Answer]:
        """Raises a Disagreement, or returns the answers to all but the probes.

        It may load the source a second time, so close the other model first.
        """
        answers, doubt = replay.answers, ""
        # oneDNN's ReLU turns NaN into 0, which no rounding explains. That is quicker to find out.
        has_lost_nan = IsMklEnabled() and any(
            map(_differs_in_nan, filter(self._is_suspect, answers))
        )
        fault = None if has_lost_nan else self._first_fault(answers)
        if (fault or has_lost_nan) and IsMklEnabled():
            try:
                corrections = plain.corrections(self._model.folder, self._calls, answers)
            except PengDNNError as error:
                corrections, doubt = {}, _ONEDNN_UNKNOWN.format(error)
            if corrections:
                answers = [corrections.get(answer, answer) for answer in answers]
                self._notes |= {_ONEDNN_DIFFERS.format(each.output): None for each in corrections}
                doubt = _ONEDNN_REMAINS
            fault = self._first_fault(answers) if corrections or has_lost_nan else fault
        if fault:
            raise _disagreement(*fault, doubt)
        for call, reason in replay.rejected.items():
            if not all(array.size for array in call.request.values()):
                self._notes[_REJECTS.format(call.signature, call.probe, reason)] = None
            elif not ties.is_on_the_edge(self._model, call):
                raise _failure(call, reason)
        answers = [answer for answer in answers if not answer.call.probe]
        self._notes |= {_TIES.format(a.output): None for a in answers if self._is_suspect(a)}
        return answers

    def _is_suspect(self, answer: Answer) -> bool:
        return not answer.agrees and self.is_limited(answer)

    def _first_fault(self, answers: list[Answer]) -> ties.Fault | None:
        suspects, is_repeatable = [], cache(self._is_repeatable)
        for answer in filter(self._is_suspect, answers):
            excused = self._excused.get((answer.call, answer.position))
            if excused is not None and replace(answer, old=excused).agrees:
                continue
            if is_repeatable(answer.call):
                suspects.append(answer)
            elif not answer.call.probe:  # Shaking it would show nothing but its own randomness.
                raise _disagreement(answer, answer.differing(), _RANDOM)
        if not (fault := ties.unexplained(self._model, suspects)):
            self._excused |= {(each.call, each.position): each.new for each in suspects}
        return fault

    def _is_repeatable(self, call: Call) -> bool:
        again = partial(self._source.run, call.signature, call.request)
        once = replace(call, results=as_arrays(again()))
        return all(each.agrees for each in self._paired(once, again()))

    def _paired(
        self, call: Call, results: list[NDArray[Any]], max_error: float | None = None
    ) -> Iterator[Answer]:
        if call.results is not None:
            keys = self._source.output_names(call.signature).values()
            each = zip(keys, call.results, as_arrays(results), strict=True)
            for position, (key, old, new) in enumerate(each):
                yield Answer(call, position, key, old, new, max_error)


def _differs_in_nan(answer: Answer) -> bool:
    is_comparable = answer.is_score and answer.old.shape == answer.new.shape
    return is_comparable and bool((np.isnan(answer.old) != np.isnan(answer.new)).any())


def _disagreement(answer: Answer, positions: NDArray[np.intp], doubt: str) -> Disagreement:
    return Disagreement(
        f"the optimized model disagrees with the source on {answer.output!r} of "
        f"{answer.call.signature!r}{_occasion(answer.call)}: {answer.describe(positions)}{doubt}"
    )


def _failure(call: Call, reason: str) -> Disagreement:
    return Disagreement(
        f"the optimized {call.signature!r} fails{_occasion(call)}, unlike the source: {reason}"
    )


def _occasion(call: Call) -> str:
    return f" for a made-up request with {call.probe}" if call.probe else ""
