"""Two threads against one, and many clients against stock TensorFlow.

    python -m benchmarks.threads FOLDER [NAME ...]

A lone client runs the graph on its own thread, so the second thread is the only difference. Stock
also tries its inter-op pool, and keeps the faster. All cells take turns together: for a second at
a time, a virtual machine's two CPUs may be one core's, and that then spoils a few turns of each.
"""

import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
# Each session then has an intra-op pool of its own.
os.environ["TF_OVERRIDE_GLOBAL_THREADPOOL"] = "1"

import numpy as np

import pengdnn
from benchmarks import catalogue, report
from benchmarks.catalogue import BATCHES, SIGNATURE
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.measure.load import measure_under_load
from pengdnn.measure.shapes import RANKING_LAYERS
from pengdnn.measure.timing import by_turn, looped, speed_up

CLIENTS = 8
TURNS = 41


def layers() -> None:
    rng, rivals = np.random.default_rng(0), {}
    for k, n in RANKING_LAYERS:
        layer = pengdnn.Linear(rng.random((k, n), np.float32), None, ["relu"])
        for batch in BATCHES:
            loop = looped(
                layer, rng.random((batch, k), np.float32), np.empty((batch, n), np.float32)
            )
            rivals |= {(k, n, batch, count): on_threads(count, loop) for count in (1, 2)}
    rivals |= {count: on_threads(1, independent_calls(count)) for count in (1, 2)}
    seconds, gains = by_turn(rivals, TURNS, settled=True), {batch: [] for batch in BATCHES}
    report.header("`Linear`, two threads over one", *(f"batch {batch}" for batch in BATCHES))
    for k, n in RANKING_LAYERS:
        for batch in BATCHES:
            gains[batch].append(speed_up(seconds[k, n, batch, 1], seconds[k, n, batch, 2]))
        report.row(f"{k}x{n}", *(f"{gains[batch][-1]:.2f}x" for batch in BATCHES))
    verdicts("Layers", gains)
    ceiling = speed_up(seconds[1], seconds[2])
    print(f"Two threads that share no work, in the same turns: {ceiling:.2f}x")


def independent_calls(callers: int):
    """What the machine's second CPU is worth at the time. Each caller has arrays of its own."""
    square, pool = np.ones((256, 256), np.float32), ThreadPoolExecutor(callers)
    works = [(pengdnn.Linear(square), square.copy(), square.copy()) for _ in range(callers)]

    def call(work, turns) -> None:
        layer, x, out = work
        for _ in turns:
            layer(x, out)

    return lambda times: list(pool.map(call, works, [iter(range(times))] * callers))


def on_threads(count, loop):
    def run(times: int) -> None:
        pengdnn.set_num_threads(count)
        loop(times)

    return run


def models() -> None:
    gains, over_stock = {batch: [] for batch in BATCHES}, []
    batches = " / ".join(map(str, BATCHES))
    report.header(
        "Model",
        f"Two threads over one, batch {batches}",
        "Over stock on two threads",
        f"{CLIENTS} clients: requests/s over stock",
        "p99, stock over ours",
    )
    for model in catalogue.models(sys.argv[1:]):
        with (
            Server(model.optimized, 1) as one,
            Server(model.optimized, 2, inline=True) as two,
            Server(model.stock, 2, inline=True) as stock,
            Server(model.stock, 2) as pooled,
        ):
            rivals = {
                (batch, server): looped(server.bind(SIGNATURE, request))
                for batch, request in model.requests.items()
                for server in (one, two, stock, pooled)
            }
            seconds = by_turn(rivals, TURNS, settled=True)
        for batch in BATCHES:
            gain, *leads = (
                speed_up(seconds[batch, s], seconds[batch, two]) for s in (one, stock, pooled)
            )
            gains[batch].append(gain)
            over_stock.append(min(leads))
        with Server(model.optimized, 2, CLIENTS) as ours, Server(model.stock, 2, CLIENTS) as stock:
            mine, theirs = measure_under_load([mixed(s, model) for s in (ours, stock)], CLIENTS)
        loaded = mine.requests_per_second / theirs.requests_per_second, theirs.p99_us / mine.p99_us
        scaling = " / ".join(f"{gains[batch][-1]:.2f}" for batch in BATCHES)
        against = " / ".join(f"{ratio:.2f}" for ratio in over_stock[-len(BATCHES) :])
        report.row(model.name, scaling, against, *(f"{ratio:.2f}x" for ratio in loaded))
        over_stock[:0] = loaded
    verdicts("Models", gains)
    report.verdict("Worst cell over stock", min(over_stock), 1.0)


def mixed(server: Server, model: catalogue.Model):
    calls = itertools.cycle(
        [server.bind(SIGNATURE, request) for request in model.requests.values()]
    )
    return lambda: next(calls)()


def verdicts(what: str, gains: dict[int, list[float]]) -> None:
    print()
    report.mean_verdict(f"{what}, batch 256", gains[256], 1.85)
    report.verdict(f"{what}, batch 1, worst", min(gains[1]), 0.97)


if __name__ == "__main__":
    layers()
    models()
