"""Knows which weights a write changes, and so which packed copies are stale.

A program compares a fingerprint of its weights on every call, and comes here when that has changed.
Weights that share their memory get one state, under which the runtime caches what it packs.
"""

import weakref
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from pengdnn.bridges.torch.release import unfit
from pengdnn.bridges.torch.run.writes import report_uncounted_writes
from pengdnn.native._runtime import WeightState


@dataclass(frozen=True)
class _Span:
    """The bytes of a storage from a tensor's first element to its last."""

    storage: int
    start: int
    stop: int

    def overlaps(self, other: "_Span") -> bool:
        return self.storage == other.storage and self.start < other.stop and other.start < self.stop


@dataclass
class _Entry:
    spans: tuple[_Span, ...]
    counters: list[Any]
    """Of every weight that overlaps the spans."""
    state: WeightState = field(default_factory=WeightState)
    versions: object = None


@dataclass
class _Storage:
    counters: dict[tuple[int, _Span], Any] = field(default_factory=dict)
    """By the identity of a weight. Those tied through `.data` each count only their own writes."""
    readers: set[Hashable] = field(default_factory=set)
    """Keys of `_entries`."""


_entries: dict[Hashable, _Entry] = {}
_storages: dict[int, _Storage] = {}


def state_of(sources: list[Any], contents: int) -> tuple[WeightState, tuple[Any, ...]]:
    """Their present state, and the counters of writes from other weights.

    `contents` is a hash of the sources' addresses and of samples from them.
    """
    spans = tuple(map(watch, sources))
    entry = _entries.get(spans) or _add(spans)
    versions = contents, [counter._version for counter in entry.counters]
    if versions != entry.versions:
        entry.state.retire()
        entry.state, entry.versions = WeightState(), versions
    has_aliases = len(entry.counters) > len(spans)
    return entry.state, tuple(entry.counters if has_aliases else ())


def watch(weight: Any) -> _Span:
    """From here on, a write that this weight counts reaches all that was packed from its memory."""
    span, fresh = _span_of(weight), _Storage()
    if _storages.setdefault(span.storage, fresh) is fresh:
        weakref.finalize(weight.untyped_storage(), _forget, span.storage)
    counters, key = _storages[span.storage].counters, (id(weight), span)
    if key not in counters or counters[key]._version != weight._version:
        counters[key] = _counter_of(weight)
        _drop(span)
    return span


def _add(spans: tuple[_Span, ...]) -> _Entry:
    counters = []
    for span in spans:
        storage = _storages[span.storage]
        storage.readers.add(spans)
        known = storage.counters.copy().items()
        counters += [counter for (_, other), counter in known if other.overlaps(span)]
    return _entries.setdefault(spans, _Entry(spans, counters))


def _span_of(tensor: Any) -> _Span:
    first = tensor.storage_offset()
    last = first + sum(
        (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return _Span(
        id(tensor.untyped_storage()), first * tensor.itemsize, (last + 1) * tensor.itemsize
    )


def _counter_of(weight: Any) -> Any:
    """A tensor with the weight's `_version` and none of its memory.

    A weak reference to the weight would stop `torch.utils.swap_tensors`.
    """
    with torch.inference_mode(False):
        counter = weight.detach()
        counter.data = weight.new_empty(0)
    return counter


def _drop_all(written: Iterable[Any]) -> None:
    for tensor in written:
        if torch._C._has_storage(tensor) and id(tensor.untyped_storage()) in _storages:
            _drop(_span_of(tensor))


def _drop(written: _Span) -> None:
    for key in _storages[written.storage].readers.copy():
        if (entry := _entries.get(key)) and any(map(written.overlaps, entry.spans)):
            _remove(key)


def _forget(storage: int) -> None:
    for key in _storages.pop(storage).readers:
        _remove(key)


def _remove(key: Hashable) -> None:
    if entry := _entries.get(key):
        for span in entry.spans:
            if storage := _storages.get(span.storage):
                storage.readers.discard(key)
        _entries.pop(key, entry).state.retire()


def _check_counters() -> None:
    """That a tensor keeps its counter when its data is replaced is nowhere promised."""
    with torch.inference_mode(False):
        weight = torch.zeros(1, device="cpu")
        counter = _counter_of(weight)
        if weight.add_(1)._version != counter._version:
            raise unfit("a detached tensor with other data does not share `_version`")


_check_counters()
report_uncounted_writes(_drop_all)
