"""While a module is exported, its recurrent layers become our op and its sequences stay padded.

The shape of a packed sequence depends on its lengths, which tracing cannot follow.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves

from pengdnn.bridges.torch.model.recurrence import layers, substitute_for
from pengdnn.errors import PengDNNError

_LAYERS = torch.nn.GRU, torch.nn.LSTM, torch.nn.RNN
_MISUSE = "a packed sequence can be traced only into a recurrent layer, and from there to padding"


@contextmanager
def traceable_recurrence(module: Any) -> Iterator[None]:
    mode = _Mode()
    with ExitStack() as stack:
        for layer in (layer for layer in module.modules() if type(layer) in _LAYERS):
            stack.enter_context(patch.object(layer, "forward", partial(mode.run, layer)))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*_flat_weights")  # The layers' own bookkeeping.
        with mode:
            yield


@dataclass(frozen=True)
class _Padded:
    data: Any
    """What the module holds in its place, and must not read."""
    x: Any
    lengths: Any


class _Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self._padded: dict[int, _Padded] = {}
        self._unsorted: dict[int, tuple[Any, Any]] = {}
        self._results: set[int] = set()

    def __torch_function__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if substitute := substitute_for(function, args):
            return substitute(*args)
        if function is torch._VF._pack_padded_sequence:
            return self._pack(*args)
        if function is torch._VF._pad_packed_sequence:
            return self._pad(*args)
        result = function(*args, **(kwargs or {}))
        if any(id(x) in self._padded for x in tree_leaves((args, kwargs))):
            if getattr(function, "__name__", "") not in ("__get__", "size"):
                raise PengDNNError(_MISUSE)
        elif function in (torch.sort, torch.Tensor.index_select):
            made = result[0] if function is torch.sort else result
            self._unsorted[id(made)] = made, args[0]
        return result

    def run(self, layer: Any, x: Any, first: Any = None) -> Any:
        if not isinstance(x, PackedSequence):
            return type(layer).forward(layer, x, first)
        if id(x.data) not in self._padded or layer.proj_size or (layer.dropout and layer.training):
            raise PengDNNError(_MISUSE)
        padded, cell = self._padded[id(x.data)], layer.mode.lower()
        if x.sorted_indices is not None and id(x.data) not in self._results:
            pair = (self._unsorted[id(each)][1] for each in (padded.x, padded.lengths))
            padded = _Padded(x.data, *pair)
        is_batch_first = bool(padded.data.shape[0])
        if first is None:
            count = layer.num_layers * (1 + layer.bidirectional)
            zeros = padded.x.new_zeros(count, padded.lengths.shape[0], layer.hidden_size)
            first = (zeros, zeros) if cell == "lstm" else zeros
        weights = [getattr(layer, name) for name in layer._flat_weights_names]
        settings = layer.bias, layer.num_layers, 0, False, layer.bidirectional, is_batch_first
        y, *lasts = layers(cell, padded.x, first, weights, *settings, padded.lengths)
        data, sizes = self._pack(y, padded.lengths, is_batch_first)
        self._results.add(id(data))
        return PackedSequence(data, sizes), tuple(lasts) if cell == "lstm" else lasts[0]

    def _pack(self, x: Any, lengths: Any, is_batch_first: bool) -> tuple[Any, Any]:
        """With no batch sizes, `pad_packed_sequence` passes 0 unless it is given a length."""
        data, sizes = torch.empty(int(is_batch_first), 0), torch.empty(0, dtype=torch.int64)
        self._padded |= {id(each): _Padded(each, x, lengths) for each in (data, sizes)}
        return data, sizes

    def _pad(self, data: Any, sizes: Any, is_batch_first: bool, filler: float, total: Any) -> Any:
        if id(data) not in self._results:
            raise PengDNNError(_MISUSE)
        padded = self._padded[id(data)]
        x = padded.x if data.shape[0] else padded.x.transpose(0, 1)
        if isinstance(total, int) and total == 0:
            total = padded.lengths.max().item()
            torch._check(total > 0)
            torch._check(total <= x.shape[1])
            x = x.narrow(1, 0, total)
        elif total != x.shape[1]:
            x = torch.nn.functional.pad(x, (0, 0, 0, total - x.shape[1]))
        if filler != 0:
            x = x.masked_fill((torch.arange(total) >= padded.lengths[:, None])[:, :, None], filler)
        x = x.transpose(0, 1).contiguous()
        return x.transpose(0, 1) if is_batch_first else x, padded.lengths.clone()
