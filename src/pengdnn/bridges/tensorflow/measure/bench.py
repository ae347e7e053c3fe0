"""Latency and throughput of SavedModels that take the same requests."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from pengdnn.bridges.tensorflow import op_library
from pengdnn.bridges.tensorflow.check.samples import sample_request
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.model.serving import Server, first_line
from pengdnn.bridges.tensorflow.plan import Plan
from pengdnn.bridges.tensorflow.requests import read_request
from pengdnn.errors import PengDNNError

_TURNS, _TURN_SECONDS = 12, 0.1


@dataclass(frozen=True)
class Measurement:
    median_us: float
    p99_us: float
    requests_per_second: float


def bench(
    folders: Sequence[Path], inputs: Path | None, threads: int | None, clients: int
) -> list[Measurement]:
    models = [read_model(folder) for folder in folders]
    given = read_request(inputs, models[0].signatures) if inputs else {}
    name = next(iter(given or models[0].signatures))
    signature = models[0].signatures[name]
    for model in models:
        if name not in model.signatures or set(model.signatures[name].inputs) != set(
            signature.inputs
        ):
            raise PengDNNError(f"{model.folder} has no signature {name!r} like {folders[0]}'s")
        if model.uses(op_library.OP_NAME):
            op_library.register()

    with ExitStack() as stack:
        servers = [stack.enter_context(Server(folder, threads, clients)) for folder in folders]
        if given:
            request = given[name]
        else:
            limits = {node: n for model in models for node, n in Plan(model).id_limits.items()}
            request = sample_request(servers[0].run, name, signature, limits)
        try:
            return measure_under_load([server.bind(name, request) for server in servers], clients)
        except tf.errors.OpError as error:
            raise PengDNNError(f"a model rejects the request: {first_line(error)}") from error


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
