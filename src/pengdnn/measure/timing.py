"""Rivals take turns in one process, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import TypeAlias, TypeVar

K = TypeVar("K")
Loop: TypeAlias = Callable[[int], object]
"""Does its work as many times as it is told."""

_TURN_SECONDS = 0.01


def looped(function: Callable[..., object], *arguments: object) -> Loop:
    def loop(times: int) -> None:
        for _ in repeat(None, times):
            function(*arguments)

    return loop


def interleaved(rivals: Mapping[K, Loop], turns: int = 15) -> dict[K, float]:
    """Each rival's median seconds for one call."""
    return {name: statistics.median(times) for name, times in by_turn(rivals, turns).items()}


def by_turn(rivals: Mapping[K, Loop], turns: int, settled: bool = False) -> dict[K, list[float]]:
    """The seconds for one call in each turn. If `settled`, each turn follows an untimed one, since
    a core that has been idle takes milliseconds to reach its full speed."""
    counts = {name: _calls_per_turn(loop) for name, loop in rivals.items()}
    samples: dict[K, list[float]] = {name: [] for name in rivals}
    for _ in range(turns):
        for name, loop in rivals.items():
            loop(counts[name] if settled else 1)  # The previous rival has emptied the caches.
            samples[name].append(_seconds(loop, counts[name]) / counts[name])
    return samples


def speed_up(before: list[float], after: list[float]) -> float:
    """Compares each turn with its rival's, which shows a few percent even if the machine drifts."""
    return statistics.median(old / new for old, new in zip(before, after, strict=True))


def _calls_per_turn(loop: Loop) -> int:
    loop(2)
    count = 1
    while (elapsed := _seconds(loop, count)) < _TURN_SECONDS / 4:
        count *= 4
    return max(round(count * _TURN_SECONDS / elapsed), 1)


def _seconds(loop: Loop, count: int) -> float:
    start = time.perf_counter()
    loop(count)
    return time.perf_counter() - start
