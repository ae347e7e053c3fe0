"""Sets Dynamo up while it traces for our back end, and says what it leaves to eager mode.

A back end has no say in how it is traced for, and is not called for code that Dynamo gives up on.
So this listens to every compile, and acts on those that are ours.
"""

import inspect
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch._dynamo.callback import callback_handler
from torch._dynamo.utils import counters
from torch.fx.experimental import _config as shapes_config

_MOST_QUIET_COMPILES = 4
_ADVICE = "pengdnn.torch.optimize traces a module once, for all sizes, or says why it cannot"


def ignore_causality(mask: Any, is_causal: bool | None = None, size: int | None = None) -> bool:
    """`nn.TransformerEncoder` looks into its mask, only to pass on a hint along with it."""
    return is_causal is True


class Listener:
    def __init__(self, backend: Callable[..., Any]) -> None:
        self._backend, self._settings = backend, ExitStack()
        self._breaks: Counter[str] | None = None
        self._said: set[str] = set()
        self._listen()
        # `torch.compiler.reset` forgets every listener, and calls nothing afterwards.
        self._forget, callback_handler.clear = callback_handler.clear, self._listen_again
        detect = torch.nn.modules.transformer._detect_is_causal_mask
        torch.compiler.substitute_in_graph(detect, skip_signature_check=True)(ignore_causality)

    def _listen(self) -> None:
        callback_handler.register_start_callback(self._start)
        callback_handler.register_end_callback(self._end)

    def _listen_again(self) -> None:
        self._forget()
        self._listen()

    def _start(self, compile: Any) -> None:
        if not self._is_ours():
            return
        self._breaks = _graph_breaks()
        self._settings.enter_context(torch._dynamo.config.patch(allow_rnn=True))
        self._settings.enter_context(shapes_config.patch(backed_size_oblivious=True))
        if compile.compile_id.rpartition("/")[2] == str(_MOST_QUIET_COMPILES):
            self._say("torch.compile keeps tracing this model anew, and will soon run it eagerly")

    def _end(self, _: object) -> None:
        self._settings.close()
        before, self._breaks = self._breaks, None
        for reason in _graph_breaks() - before if before is not None else ():
            self._say(f"torch.compile runs part of this model eagerly ({reason.splitlines()[0]})")

    def _is_ours(self) -> bool:
        frame = inspect.currentframe()
        while frame and "compiler_fn" not in frame.f_code.co_varnames:
            frame = frame.f_back
        backend = frame and frame.f_locals.get("compiler_fn")
        while hasattr(backend, "_torchdynamo_orig_backend"):
            backend = backend._torchdynamo_orig_backend  # type: ignore[union-attr]
        return getattr(backend, "compiler_fn", backend) is self._backend

    def _say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warnings.warn(f"pengdnn: {message}. {_ADVICE}.", stacklevel=1)


def _graph_breaks() -> Counter[str]:
    return Counter(counters["graph_break"]) + Counter(counters["unimplemented"])
