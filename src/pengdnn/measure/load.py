"""Latency and throughput under concurrent clients."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

_TURNS, _TURN_SECONDS = 12, 0.1


@dataclass(frozen=True)
class Measurement:
    median_us: float
    p99_us: float
    requests_per_second: float


def measure_under_load(calls: Sequence[Callable[[], object]], clients: int) -> list[Measurement]:
    """The calls take turns. In a turn, each client makes one request after another."""

    def client(call: Callable[[], object]) -> list[float]:
        times = [time.perf_counter()]
        while times[-1] < times[0] + _TURN_SECONDS:
            call()
            times.append(time.perf_counter())
        return list(np.diff(times))

    latencies: list[list[float]] = [[] for _ in calls]
    with ThreadPoolExecutor(clients) as pool:
        for turn in range(_TURNS + 1):
            for call, samples in zip(calls, latencies, strict=True):
                for times in pool.map(client, [call] * clients):
                    samples += times if turn else []  # The first turn warms up.
    return [
        Measurement(
            median_us=1e6 * float(np.median(samples)),
            p99_us=1e6 * float(np.percentile(samples, 99)),
            requests_per_second=clients / float(np.mean(samples)),
        )
        for samples in latencies
    ]
