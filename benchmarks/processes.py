"""TensorFlow reads its oneDNN and thread settings once, so each gets a process of its own."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def in_fresh_process(
    function: Callable[..., T], *arguments: object, threads: int = 1, **environment: str
) -> T:
    counts = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")
    os.environ.update(dict.fromkeys(counts, str(threads)), TF_CPP_MIN_LOG_LEVEL="3", **environment)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def with_onednn_off_and_on(function: Callable[..., T], *arguments: object) -> list[T]:
    return [in_fresh_process(function, *arguments, TF_ENABLE_ONEDNN_OPTS=mode) for mode in "01"]
