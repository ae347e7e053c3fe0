"""Requests for the corners where errors hide, made from one that the model accepts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import log
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.check.flow import Use
from pengdnn.bridges.tensorflow.check.samples import with_rows
from pengdnn.precision.answers import is_score
from pengdnn.requests.fitting import Request

# Each batch size, with the most bytes of tensors that the source may make for it.
_LARGE_BATCHES = {70001: 32 << 20, 4099: 256 << 20, 1031: 64 << 20}
_PROBE_BATCHES = {1031: 16 << 20, 257: 16 << 20}
_LEAST_ROWS = 67
_TRACED_ROWS = 11, 131
# A model may take a bucket for an id, and so reject large numbers. Smaller ones are then tried.
_CEILINGS = 2.0**31 - 128, 2.0**15, 2.0**7

Pool = Callable[[Use, float], NDArray[np.float64]]
"""The values for an input, up to a ceiling."""
Trace = Callable[[Request], list[Any]]


def probes(
    request: Request, signature: Any, uses: Mapping[str, Use], trace: Trace | None
) -> Iterator[tuple[str, Iterable[Request]]]:
    """Each probe's purpose and its candidate requests. The first that the source takes is used."""
    usual = request
    # A loop that waits for a float to reach some value could wait for ever on none.
    can_be_empty = not any(uses[key].is_size and is_score(x.dtype) for key, x in request.items())
    if not trace:
        usual = with_rows(request, signature, _LEAST_ROWS) or request
    elif bytes_at := _footprint(request, signature, trace):
        rows = next((n for n, most in _PROBE_BATCHES.items() if bytes_at(n) <= most), _LEAST_ROWS)
        usual = with_rows(request, signature, rows) or request
        sizes = (n for n, most in _LARGE_BATCHES.items() if bytes_at(n) <= most)
        yield "a large batch", filter(None, (with_rows(request, signature, n) for n in sizes))
    if can_be_empty:
        yield "an empty batch", filter(None, [with_rows(request, signature, 0)])
        yield "empty lists", filter(None, [_without_items(usual, signature)])

    # A sparse input's indices and shape stay as they are.
    plain = (key for key in usual if key in signature.inputs or key.endswith("/values"))
    free = {key: uses[key] for key in plain if usual[key].dtype == object or not uses[key].is_size}
    numbers = {key: use for key, use in free.items() if _is_number(usual[key], use)}
    floats = {key: use for key, use in numbers.items() if is_score(usual[key].dtype)}
    if free:
        groups = _distinct(free, numbers)
        yield "zeros and empty strings", ({**usual, **_blanked(usual, keys)} for keys in groups)
    for purpose, pool in _POOLS.items() if numbers else ():
        forms = ((group, ceiling) for group in _distinct(numbers, floats) for ceiling in _CEILINGS)
        yield purpose, ({**usual, **_drawn(usual, *form, pool)} for form in forms)


def _is_number(array: NDArray[Any], use: Use) -> bool:
    if use.is_id:
        return False
    return bool(tf.as_dtype(array.dtype).is_floating) or (
        array.dtype.kind in "iu" and use.is_number
    )


def _distinct(every: dict[str, Use], some: dict[str, Use]) -> list[dict[str, Use]]:
    return [every, some] if 0 < len(some) < len(every) else [every]


def _footprint(request: Request, signature: Any, trace: Trace) -> Callable[[int], float] | None:
    """The bytes of all tensors at a batch size, from how each grows between two small ones."""
    sizes: list[Counter[str]] = []
    for rows in _TRACED_ROWS:
        if not (resized := with_rows(request, signature, rows)):
            return None
        try:
            nodes = trace(resized)
        except tf.errors.OpError:
            return None
        sizes.append(Counter())
        for node in nodes:
            allocations = (out.tensor_description.allocation_description for out in node.output)
            sizes[-1][node.node_name] += sum(each.requested_bytes for each in allocations)
    (few, many), (small, large) = _TRACED_ROWS, sizes
    by_power: Counter[int] = Counter()
    for name, size in large.items():
        by_power[round(log(max(size, 1) / max(small[name], 1), many / few))] += size
    return lambda rows: sum(size * (rows / many) ** n for n, size in by_power.items() if n > 0)


def _without_items(request: Request, signature: Any) -> Request | None:
    """Every free axis but the batch has a length of 0."""
    cut = {}
    for key in set(request) & set(signature.inputs):
        dims = signature.inputs[key].tensor_shape.dim
        if len(dims) == request[key].ndim and any(dim.size < 0 for dim in dims[1:]):
            ends = (0 if axis and dim.size < 0 else None for axis, dim in enumerate(dims))
            cut[key] = request[key][tuple(map(slice, ends))]
    return {**request, **cut} if cut else None


def _blanked(request: Request, keys: Iterable[str]) -> Request:
    """Of every four rows, one is blank in all inputs, one is all padding, and one has gaps."""
    rng, blanked = np.random.default_rng(0), {}
    for key in keys:
        rows = np.array(request[key], ndmin=1)
        blank = b"" if rows.dtype == object else 0
        rows[::4] = blank
        rows[1::4] = rows.min(initial=0) if rows.dtype.kind == "i" else blank
        rows[2::4][rng.random(rows[2::4].shape) < 0.5] = blank
        blanked[key] = rows.reshape(request[key].shape)
    return blanked


def _drawn(request: Request, uses: Mapping[str, Use], ceiling: float, pool: Pool) -> Request:
    """Fills each input with its pool's values, shuffled, and with all of them if it has room."""
    rng, drawn = np.random.default_rng(0), {}
    for key, use in uses.items():
        array = request[key]
        most = min(ceiling, float(tf.as_dtype(array.dtype).max))
        values = pool(use, most)
        values = np.abs(values) if array.dtype.kind == "u" else values
        values = np.resize(rng.permutation(values[np.abs(values) <= most]), array.size)
        drawn[key] = rng.permutation(values).astype(array.dtype).reshape(array.shape)
    return drawn


def _units(use: Use) -> NDArray[np.float64]:
    """The sizes of an input's constants, with reciprocals: a factor of 0.1 divides by 10."""
    sizes = np.abs([c for c in sorted(use.constants) if 1e-10 < abs(c) < 1e10])
    return np.union1d(sizes, (1 / sizes[sizes < 1]).astype(np.float32))


def _powers(use: Use, _: float) -> NDArray[np.float64]:
    """Powers of 2, 10 and the input's constants. Also those less one, for log(1 + x)."""
    units = _units(use)
    bases = np.union1d([2.0, 10.0], units[units > 1])
    powers = np.power.outer(bases, np.arange(31.0)).ravel()
    return np.unique([*powers, *(powers[powers > 1] - 1), *np.arange(1.0, 32) ** 2])


def _multiples(use: Use, _: float) -> NDArray[np.float64]:
    units = _units(use)
    each = 1 + 256 // max(len(units), 1)
    counts = np.union1d(np.arange(1, each + 1), np.geomspace(each, 2**20, each).round())
    return np.concatenate([np.outer(units, counts).ravel(), np.arange(1, 513)])


def _signed(use: Use, _: float) -> NDArray[np.float64]:
    return np.concatenate([np.arange(-100, 101) / 2, _units(use), -_units(use)])


def _close_to(size: float) -> Pool:
    return lambda _, ceiling: min(size, ceiling) - np.arange(50.0)


_POOLS: dict[str, Pool] = {
    "exact powers": _powers,
    "exact multiples": _multiples,
    "halves and negative numbers": _signed,
    "close values in the thousands": _close_to(1e4),
    "close values in the millions": _close_to(1e7),
}
