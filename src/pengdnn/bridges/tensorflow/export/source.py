"""Puts a bundle through the check that an optimized model goes through."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.check import Transcript
from pengdnn.bridges.tensorflow.check.samples import sample_request
from pengdnn.bridges.tensorflow.export.whole import Translation
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.bundle.model import Model
from pengdnn.errors import PengDNNError
from pengdnn.precision.answers import Answer
from pengdnn.requests.fitting import Request

_REFUSES = "Unlike the source, the bundle refuses a made-up request with {}: {:.200}"
_DIFFERS = "{!r} differs from the source's for a made-up request with {}."


class SavedModelSource:
    def __init__(
        self, model: SavedModel, stock: Server, translation: Translation, given: list[Request]
    ) -> None:
        self._stock, self._name, self.given = stock, translation.signature, given
        self._transcript = transcript = Transcript(model, stock)
        self._has_doubts, self._notes = bool(translation.doubts), dict[str, None]()
        keys = {tensor: key for key, tensor in translation.outputs.items()}
        self._keys = [keys[tensor] for tensor in stock.output_names(self._name)]
        try:
            transcript.run_given(self._name, given)
            about = self._name, model.signatures[self._name], translation.id_limits
            self.sample = given[0] if given else sample_request(transcript.run, *about)
        except PengDNNError as error:
            raise PengDNNError(f"{error}{transcript.cause_of_rejection()}") from error
        transcript.run_variations(self._name, self.sample)
        transcript.run_probes(self._name, self.sample)

    @property
    def notes(self) -> list[str]:
        return [*self._transcript.notes, *self._notes]

    def check(self, model: Model, max_error: float | None) -> list[Answer]:
        replay = self._transcript.replay(runner := _Runner(model, self._keys), max_error)
        # An op would leave such a request to TensorFlow. A bundle can only say so.
        for call in [call for call, why in replay.rejected.items() if why in runner.misfits]:
            self._notes[_REFUSES.format(call.probe, replay.rejected.pop(call))] = None
        if self._has_doubts:  # Probes seek out the very edges of which the report warns.
            probed = [answer for answer in replay.answers if answer.call.probe]
            self._notes |= {_DIFFERS.format(a.output, a.call.probe): None for a in probed}
            replay.answers = [answer for answer in replay.answers if not answer.call.probe]
        return self._transcript.judge(replay)

    def answers(self, model: Model, max_error: float) -> list[Answer]:
        return self._transcript.replay(_Runner(model, self._keys), max_error).answers

    def is_limited(self, answer: Answer) -> bool:
        return self._transcript.is_limited(answer)

    def bind(self, request: Request) -> Callable[[], object]:
        return self._stock.bind(self._name, request)


class _Runner:
    """A bundle that answers as a session does."""

    def __init__(self, model: Model, keys: list[str]) -> None:
        self._model, self._keys, self.misfits = model, keys, set[str]()

    def run(self, signature: str, request: Request) -> list[NDArray[Any]]:
        try:
            return list(map(self._model(request).__getitem__, self._keys))
        except (ValueError, IndexError) as error:
            self.misfits.update([str(error)] * isinstance(error, ValueError))
            raise tf.errors.InvalidArgumentError(None, None, str(error)) from error
