"""The module that `pengdnn.torch.optimize` returns."""

import copy
import inspect
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch

from pengdnn.bridges.torch.capture.backend import warn_of_gradients
from pengdnn.bridges.torch.capture.calls import take_apart
from pengdnn.bridges.torch.capture.exported import Exported, exports_of
from pengdnn.bridges.torch.partition.explanation import Explanation
from pengdnn.bridges.torch.run.programs import host
from pengdnn.log import verbose

_MOST_REMEMBERED_SHAPES = 4096


class Optimized(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, module: Any, examples: tuple[Any, ...], axes: Collection[int]) -> None:
        super().__init__()
        self.training = False
        self._form: list[object] = []
        take_apart(examples, [], self._form)
        with torch.inference_mode(False), torch.no_grad():
            snapshot = snapshot_of(module)
            self._exports = exports_of(snapshot, examples, axes)
            for export in self._exports:
                export.compile()
        self._eager = snapshot.__call__  # Not a submodule, or `to` and `train` would reach it.
        self._signature = inspect.signature(snapshot.forward)
        self._describe = host().describe
        self._runners: dict[bytes, Callable[[list[Any]], Any]] = {}
        self._has_warned = False

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords:
            bound = self._signature.bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        tensors: list[Any] = []
        form: list[object] = []
        try:
            take_apart(arguments, tensors, form)
            if keywords or form != self._form:
                raise TypeError("its arguments are not arranged as the example's")
            if torch.is_autocast_enabled("cpu") or torch._C._is_tracing():
                raise TypeError("it is under autocast or torch.jit.trace")
            key = self._describe(tensors)
            run = self._runners.get(key) or self._choose(key, tensors)
        except (TypeError, RuntimeError, BufferError) as misfit:
            self._warn(misfit)
        else:
            if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)):
                return run(tensors)
            warn_of_gradients()
        return self._eager(*arguments, **keywords)

    def _choose(self, key: bytes, tensors: list[Any]) -> Callable[[list[Any]], Any]:
        export = next((export for export in self._exports if export.fits(tensors)), None)
        if export is None:
            raise TypeError("it was not traced for these types or sizes")
        is_row_major = all(tensor.is_contiguous() for tensor in tensors)
        run = export.run if is_row_major else partial(_run_on_copies, export)
        if len(self._runners) >= _MOST_REMEMBERED_SHAPES:
            self._runners.clear()
        self._runners[key] = run
        return run

    def _warn(self, misfit: Exception) -> None:
        message = f"PyTorch runs a call of the optimized module, as {misfit}"
        verbose(message)
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"pengdnn: {message}", stacklevel=1)


def _run_on_copies(export: Exported, tensors: list[Any]) -> Any:
    return export.run([tensor.contiguous() for tensor in tensors])


def snapshot_of(module: Any) -> Any:
    """A copy that shares the embedding tables, which may be most of the machine's memory."""
    tables = torch.nn.Embedding, torch.nn.EmbeddingBag
    shared = {
        id(table): torch.nn.Parameter(table.detach(), requires_grad=False)
        for layer in module.modules()
        if isinstance(layer, tables)
        for table in layer.parameters(recurse=False)
    }
    return copy.deepcopy(module, shared).requires_grad_(False)


def explained(module: Any, examples: tuple[Any, ...], axes: Collection[int]) -> Explanation:
    with torch.inference_mode(False), torch.no_grad():
        return exports_of(snapshot_of(module), examples, axes)[0].plan.explanation
