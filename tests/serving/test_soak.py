"""Long runs under load: right answers, no new threads, and memory that stays flat."""

import ctypes
import gc
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from pengdnn.bridges.tensorflow.model.serving import Server
from serving.ranker import POOL, Ranker

REQUESTS, CLIENTS, LARGEST_BATCH, SWAPS, SLACK_MB = 100_000, 16, 2000, 50, 20
SIGNATURE = "serving_default"


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def thread_count():
    return len(list(Path("/proc/self/task").iterdir()))


def ask(server, ranker, random, largest):
    """Returns whether the request had a bad id. Half of the batches are small, as in practice."""
    count = int(random.integers(0, random.choice([16, largest]), endpoint=True))
    start = int(random.integers(0, POOL - count))
    request = ranker.request(start, count)
    if not count or random.random() >= 0.01:
        ranker.assert_right(server.run(SIGNATURE, request)[0], start, count)
        return False
    request["ids"] = request["ids"].copy()
    bad = random.choice([-1, ranker.vocabulary, 2**32, -(2**63)])
    request["ids"].flat[random.integers(request["ids"].size)] = bad
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"= {bad} is not in"):
        server.run(SIGNATURE, request)
    return True


def test_a_hundred_thousand_requests(ranker):
    randoms = np.random.default_rng(0).spawn(CLIENTS)

    def traffic(server, requests):
        """The bad requests, the most threads, and the memory afterwards."""

        def client(random):
            bad = sum(
                ask(server, ranker, random, LARGEST_BATCH) for _ in range(requests // CLIENTS)
            )
            return bad, thread_count()

        bad, threads = zip(*clients.map(client, randoms), strict=True)
        return sum(bad), max(threads), resident_mb()

    with ThreadPoolExecutor(CLIENTS) as clients:
        all_started = threading.Barrier(CLIENTS)
        list(clients.map(lambda _: all_started.wait(), range(CLIENTS)))
        with Server(ranker.source) as stock:
            _, stock_threads, _ = traffic(stock, REQUESTS // 100)
        with Server(ranker.optimized) as ours:
            *_, warm = traffic(ours, REQUESTS // 25)
            bad, threads, memory = zip(
                *(traffic(ours, REQUESTS // 10) for _ in range(10)), strict=True
            )
    growth = max(memory) - warm
    print(f"{sum(bad)} bad; {max(threads)} threads, stock {stock_threads}; {growth:+.1f} MB")
    assert 0.008 * REQUESTS < sum(bad) < 0.012 * REQUESTS
    assert max(threads) <= stock_threads
    assert growth < SLACK_MB


def test_swaps_under_load_return_their_memory(tmp_path):
    """Each version has a table of 16 MB, and 4 MB of weights to pack."""
    versions = [Ranker.made_in(tmp_path, 500_000, (1024, 1024), seed) for seed in (1, 2)]
    live, served = [], itertools.count()

    def load(ranker):
        live[:] = [(Server(ranker.optimized), ranker)]  # Its last request closes the old one.

    def client(random):
        while pair := live[:]:
            ask(*pair[0], random, largest=32)
            next(served)
            time.sleep(0.02)

    def settled_mb():
        """glibc keeps what TensorFlow frees, until it is asked."""
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        return resident_mb()

    memory = []
    load(versions[0])
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, random) for random in np.random.default_rng(0).spawn(4)]
        try:
            for swap in range(1, SWAPS + 1):
                load(versions[swap % 2])
                ask(*live[0], np.random.default_rng(swap), largest=32)
                memory.append(settled_mb())
        finally:
            live.clear()
    for finished in clients:
        finished.result()
    early, late = min(memory[5:10]), min(memory[-5:])  # At a moment with one version loaded.
    print(f"{next(served)} requests; {late - early:+.1f} MB")
    assert next(served) > SWAPS and late - early < SLACK_MB
