"""The kernel suite, on one thread, beside whichever peers are installed."""

import importlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from pengdnn.measure.peak import fma_loop
from pengdnn.measure.shapes import BATCHES, RANKING_LAYERS
from pengdnn.measure.timing import interleaved, looped
from pengdnn.ops.concat import concat
from pengdnn.ops.elementwise import sigmoid
from pengdnn.ops.linear import Linear
from pengdnn.ops.programs import target
from pengdnn.ops.softmax import softmax
from pengdnn.threads import set_num_threads


@dataclass(frozen=True)
class Result:
    problem: str
    microseconds: dict[str, float]
    peak_gflops: float
    share_of_peak: float | None


@dataclass(frozen=True)
class Library:
    """Each operator takes its arrays in the library's own form."""

    convert: Callable[[Any], Any]
    linear: Callable[[Any, Any], Callable[[Any], Any]]
    sigmoid: Callable[[Any], Any]
    softmax: Callable[[Any], Any]
    concat: Callable[[Any], Any]


Problem: TypeAlias = tuple[str, int, Callable[[Library], Callable[[], Any]]]
"""A name, the multiply-adds' floating-point operations, and how a library does it."""


def run_suite(progress: Callable[[str], None]) -> Iterator[Result]:
    set_num_threads(1)
    libraries = {"pengdnn": _pengdnn(), "numpy": _numpy()}
    libraries |= {name: make() for name, make in _OPTIONAL.items() if find_spec(name)}
    peak, peak_flops = fma_loop(target())
    with threadpool_limits(1):
        for problem, flops, prepare in _problems():
            progress(problem)
            calls = {name: prepare(library) for name, library in libraries.items()}
            np.testing.assert_allclose(calls["pengdnn"](), calls["numpy"](), 1e-3, 1e-3)
            seconds = interleaved({n: looped(call) for n, call in calls.items()} | {"": peak}, 7)
            rate = peak_flops / seconds.pop("")
            times = {name: 1e6 * time for name, time in seconds.items()}
            yield Result(problem, times, rate / 1e9, flops / seconds["pengdnn"] / rate or None)


def _problems() -> Iterator[Problem]:
    random: Any = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)

    def linear(library: Library, arrays: list[Any]) -> Callable[[], Any]:
        x, weights, bias = map(library.convert, arrays)
        return partial(library.linear(weights, bias), x)

    def unary(library: Library, name: str, x: Any) -> Callable[[], Any]:
        argument = list(map(library.convert, x)) if isinstance(x, list) else library.convert(x)
        return partial(getattr(library, name), argument)

    for k, n in RANKING_LAYERS:
        for m in BATCHES:
            arrays = [random(shape) for shape in ((m, k), (k, n), n)]
            yield f"linear {m}x{k}x{n}", 2 * m * k * n, partial(linear, arrays=arrays)
    for m in 32, 256:
        yield f"sigmoid {m}x256", 0, partial(unary, name="sigmoid", x=random((m, 256)))
        yield f"softmax {m}x50", 0, partial(unary, name="softmax", x=random((m, 50)))
        yield f"concat 26 of {m}x16", 0, partial(unary, name="concat", x=list(random((26, m, 16))))


def _pengdnn() -> Library:
    linear = partial(Linear, post_ops=["relu"])
    return Library(np.asarray, linear, sigmoid, softmax, partial(concat, axis=1))


def _numpy() -> Library:
    def linear(weights: Any, bias: Any) -> Callable[[Any], Any]:
        return lambda x: np.maximum(x @ weights + bias, 0)

    def normalised(x: Any) -> Any:
        exponentials = np.exp(x - x.max(-1, keepdims=True))
        return exponentials / exponentials.sum(-1, keepdims=True)

    joined = partial(np.concatenate, axis=1)
    return Library(np.asarray, linear, lambda x: 1 / (1 + np.exp(-x)), normalised, joined)


def _torch() -> Library:
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)

    def linear(weights: Any, bias: Any) -> Callable[[Any], Any]:
        return lambda x: torch.addmm(bias, x, weights).relu_()

    along_rows = (partial(function, dim=1) for function in (torch.softmax, torch.cat))
    return Library(torch.from_numpy, linear, torch.sigmoid, *along_rows)


def _tensorflow() -> Library:
    """Eager ops, whose dispatch dominates small problems. `bench MODEL` compares whole graphs."""
    tf = importlib.import_module("tensorflow")
    tf.config.threading.set_intra_op_parallelism_threads(1)

    def linear(weights: Any, bias: Any) -> Callable[[Any], Any]:
        return lambda x: tf.nn.relu(tf.nn.bias_add(tf.matmul(x, weights), bias))

    return Library(tf.constant, linear, tf.sigmoid, tf.nn.softmax, partial(tf.concat, axis=1))


_OPTIONAL = {"torch": _torch, "tensorflow": _tensorflow}
