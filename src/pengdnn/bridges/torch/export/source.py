"""Checks a bundle against its module in eager mode."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree

from pengdnn.bridges.torch.capture.traces import tensors_in
from pengdnn.bridges.torch.export.arrays import array_of, tensor_of
from pengdnn.bridges.torch.export.whole import inputs_of
from pengdnn.bundle.model import Model
from pengdnn.bundle.whole import Whole
from pengdnn.errors import PengDNNError
from pengdnn.precision.answers import Answer, Call
from pengdnn.precision.doubts import Doubt, remaining
from pengdnn.requests.fitting import Request, is_float, rows_of

_OTHER_ROWS = 131, 11, 1
_FACTORS = {"zeros": 0, "negative numbers": -1, "numbers in the thousands": 1024}
_SHAKE = 2.0**-19
"""Relative, in each weight. It moves a sum about as far as another order of its terms can."""
_TIES = "Some values of {!r} differ where the order of a sum decides them, as at a near-tie."


class ModuleSource:
    def __init__(self, module: Any, calls: Sequence[tuple[Any, ...]], whole: Whole) -> None:
        self._module, self._example, self._whole = module, calls[0], whole
        self._names = [output.name for output in whole.graph.declared]
        self._notes: dict[str, None] = {}
        self.given: list[Request] = [
            {name: array_of(x) for name, x in inputs_of(module, call).items()} for call in calls
        ]
        self.sample = self.given[0]
        self._calls = [Call("forward", each, self._run(each), True) for each in self.given]
        for old, new in zip(self._calls[0].results or (), self._run(self.sample), strict=True):
            if not Answer(self._calls[0], 0, "", old, new).agrees:
                raise PengDNNError("the module disagrees with itself: is it in training mode?")
        for probe, request in self._made_up():
            with suppress(Exception):  # The module's own, of any kind: it takes no such request.
                self._calls.append(Call("forward", request, self._run(request), probe=probe))

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def check(self, model: Model, max_error: float | None) -> list[Answer]:
        answers = list(self._answers(model, max_error))
        for call in self._calls:
            doubts = [Doubt(a) for a in answers if a.call is call and self._is_suspect(a)]
            if doubts and (doubt := remaining(self._shaken, call, doubts)):
                answer, made_up = (
                    doubt.answer,
                    f" for a request with {call.probe}" * bool(call.probe),
                )
                raise PengDNNError(
                    f"the bundle disagrees with the module on {answer.output!r}{made_up}: "
                    + answer.describe(doubt.positions())
                )
            self._notes |= {_TIES.format(d.answer.output): None for d in doubts if not call.probe}
        return [answer for answer in answers if not answer.call.probe]

    def answers(self, model: Model, max_error: float) -> list[Answer]:
        return list(self._answers(model, max_error))

    def is_limited(self, answer: Answer) -> bool:
        has_scores = any(is_float(x.dtype) for x in answer.call.results or ())
        return answer.is_score or answer.max_error is None or not has_scores

    def bind(self, request: Request) -> Callable[[], object]:
        return partial(self._module, *self._arguments(request))

    def _is_suspect(self, answer: Answer) -> bool:
        return not answer.agrees and self.is_limited(answer)

    def _made_up(self) -> Iterator[tuple[str, Request]]:
        sample, rows = self.sample, rows_of(self.sample)
        free = {port.name for port in self._whole.inputs if port.shape[:1] == (None,)}
        if rows and {len(sample[name]) for name in free} == {rows}:
            for count in _OTHER_ROWS:
                picks = np.arange(count) % rows
                yield "", {name: x[picks] if name in free else x for name, x in sample.items()}
        floats = {name: x for name, x in sample.items() if is_float(x.dtype)}
        for probe, factor in _FACTORS.items() if floats and not self._whole.notes else ():
            scaled = {name: np.asarray(x * factor, x.dtype) for name, x in floats.items()}
            yield probe, {**sample, **scaled}

    def _answers(self, model: Model, max_error: float | None) -> Iterator[Answer]:
        for call in (call for call in self._calls if not (call.probe and max_error)):
            try:
                reply = model(call.request)
            except (ValueError, IndexError) as error:
                if call.is_given:
                    raise PengDNNError(f"the bundle fails, unlike the module: {error}") from error
                self._notes[f"Unlike the module, the bundle refuses a made-up request: {error}"] = (
                    None
                )
                continue
            pairs = zip(self._names, call.results or (), strict=True)
            for position, (name, old) in enumerate(pairs):
                yield Answer(call, position, name, old, reply[name], max_error)

    def _arguments(self, request: Request) -> tuple[Any, ...]:
        tensors = (tensor_of(request[port.name]) for port in self._whole.inputs)
        return tuple(pytree.tree_map_only(torch.Tensor, lambda _: next(tensors), self._example))

    def _run(self, request: Request, weights: dict[str, Any] | None = None) -> list[NDArray[Any]]:
        results = torch.func.functional_call(self._module, weights or {}, self._arguments(request))
        return [array_of(tensor).copy() for tensor in tensors_in(results)]

    def _shaken(self, call: Call, strength: float) -> list[NDArray[Any]]:
        weights = {
            name: x + x * (torch.rand_like(x) - 0.5) * (strength * _SHAKE)
            for name, x in self._module.named_parameters()
            if x.is_floating_point()
        }
        return self._run(call.request, weights)
