"""The operators without weights against the faster of oneDNN and PyTorch, on one thread.

oneDNN is called from a C loop. We and PyTorch are called from Python, and pay for that. Each
library writes to an output that exists already, wherever it can. Every result is compared.
"""

from benchmarks.peers import onednn_operators  # isort: skip

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, cycle
from statistics import geometric_mean

import numpy as np
import scipy.sparse
import torch
from ml_dtypes import bfloat16

import pengdnn
from benchmarks import report
from pengdnn.measure.timing import interleaved, looped

BATCHES = (1, 32, 256)
TARGET = 1.3
rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Problem:
    """`ours` and `torch` take the arrays, as their library has them, and then the output."""

    name: str
    arrays: list
    """Each is an array, a list of them, or `Turns`."""
    ours: Callable
    torch: Callable
    onednn: tuple[str, int] | None = None
    """The primitive's name, and its axis or group count."""
    moved: int | None = None
    """The bytes that it reads, unless that is all of the arrays."""


@dataclass(frozen=True)
class Turns:
    """An argument that is another row of this array for each call."""

    rows: np.ndarray


def aligned(array: np.ndarray) -> np.ndarray:
    """On a cache line, as frameworks' tensors are."""
    raw = np.empty(array.nbytes + 64, np.uint8)
    copy = raw[-raw.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def floats(*shape: int) -> np.ndarray:
    return aligned(rng.standard_normal(shape, np.float32))


def tensor(array: np.ndarray) -> torch.Tensor:
    if array.dtype == bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def softmax(batch: int) -> Iterator[Problem]:
    """Experts' gates, attention over a history and between fields, and classes."""
    for shape in (batch, 8), (batch, 50), (batch, 200), (batch, 2, 39, 39), (batch, 1000):
        yield Problem(
            f"softmax {list(shape)}",
            [floats(*shape)],
            lambda x, out: pengdnn.softmax(x, out=out),
            lambda x, out: torch.softmax(x, -1, out=out),
            ("softmax", len(shape) - 1),
        )
    yield Problem(
        f"softmax {[batch, 50, 16]}, axis 1",
        [floats(batch, 50, 16)],
        lambda x, out: pengdnn.softmax(x, 1, out=out),
        lambda x, out: torch.softmax(x, 1, out=out),
        ("softmax", 1),
    )
    yield Problem(
        f"log_softmax {[batch, 200]}",
        [floats(batch, 200)],
        lambda x, out: pengdnn.log_softmax(x, out=out),
        lambda x, out: torch.log_softmax(x, -1, out=out),
        ("log_softmax", 1),
    )


def norms(batch: int) -> Iterator[Problem]:
    """Of fields' embeddings, of a history, and of hidden layers."""
    for shape in (batch, 26, 16), (batch, 50, 64), (batch, 256), (batch, 1024):
        x, width = floats(*shape), shape[-1]
        yield Problem(
            f"layer_norm {list(shape)}",
            [x, floats(width), floats(width)],
            lambda x, scale, shift, out: pengdnn.layer_norm(x, scale, shift, out=out),
            lambda x, scale, shift, _, size=(width,): torch.layer_norm(x, size, scale, shift),
            ("layer_norm", 0),
        )
        yield Problem(
            f"rms_norm {list(shape)}",
            [x, floats(width)],
            lambda x, scale, out: pengdnn.rms_norm(x, scale, out=out),
            lambda x, scale, _, size=(width,): torch.rms_norm(x, size, scale, 1e-5),
            ("rms_norm", 0),
        )
    yield Problem(
        f"group_norm {[batch, 416]}, 26 groups",
        [floats(batch, 416), floats(416), floats(416)],
        lambda x, scale, shift, out: pengdnn.group_norm(x, 26, scale, shift, out=out),
        lambda x, scale, shift, _: torch.group_norm(x, 26, scale, shift),
        ("group_norm", 26),
    )
    yield Problem(
        f"batch_norm {[batch, 512]}",
        [floats(batch, 512), floats(512), aligned(floats(512) ** 2 + 1), floats(512), floats(512)],
        lambda x, m, v, scale, shift, out: pengdnn.batch_norm(x, m, v, scale, shift, out=out),
        lambda x, m, v, scale, shift, _: torch.batch_norm(
            x, scale, shift, m, v, False, 0, 1e-5, False
        ),
        ("batch_norm", 0),
    )


def sigmoid(batch: int) -> Iterator[Problem]:
    """Of scores, of gates, and of attention over a history."""
    for shape in (batch, 1), (batch, 64), (batch, 256), (batch, 1024), (batch, 50, 80):
        yield Problem(
            f"sigmoid {list(shape)}",
            [floats(*shape)],
            lambda x, out: pengdnn.sigmoid(x, out=out),
            lambda x, out: torch.sigmoid(x, out=out),
            ("sigmoid", 0),
        )


def concat(batch: int) -> Iterator[Problem]:
    """Of embeddings with dense features, of columns of many widths, and of towers."""
    for name, widths in {
        "26 x 16 and 13": [16] * 26 + [13],
        "39 x 8": [8] * 39,
        "60 of 1 to 32": [1, 4, 10, 16, 24, 32] * 10,
        "4 x 64": [64] * 4,
        "429 and 256": [429, 256],
    }.items():
        yield Problem(
            f"concat {batch} rows, {name}",
            [[floats(batch, width) for width in widths]],
            lambda parts, out: pengdnn.concat(parts, 1, out=out),
            lambda parts, out: torch.cat(parts, 1, out=out),
            ("concat", 1),
        )


@cache
def table_of(rows: int, width: int, kind: str) -> np.ndarray:
    table = floats(rows, width)
    return aligned(pengdnn.quantize_rows(table) if kind == "int8" else table.astype(kind))


def embedding_bag(batch: int) -> Iterator[Problem]:
    """oneDNN has none. Calls take turns among sets of ids that touch the whole table."""
    for rows, width, length, kind, mode in (
        (10**4, 16, 5, "float32", "mean"),
        (10**6, 16, 20, "float32", "sum"),
        (10**6, 64, 20, "float32", "sum"),
        (10**5, 128, 50, "float32", "mean"),
        (10**6, 64, 20, "float16", "sum"),
        (10**6, 64, 20, "int8", "sum"),
    ):
        table, count = table_of(rows, width, kind), batch * length
        offsets = np.sort(np.r_[0, rng.integers(0, count, batch - 1), count])
        sets = rng.integers(0, rows, (rows // count + 1, count))
        theirs = torch.ops.quantized.embedding_bag_byte_rowwise_offsets.default
        theirs = theirs if kind == "int8" else torch.embedding_bag
        options = False, ("sum", "mean").index(mode), False, None, *[None] * (kind == "int8"), True
        yield Problem(
            f"{mode} of {batch} x {length} from {rows:,} x {width} {kind}",
            [table, Turns(sets), offsets],
            lambda t, ids, at, out, mode=mode: pengdnn.embedding_bag(
                t, next(ids), at, mode, out=out
            ),
            lambda t, ids, at, _, bag=theirs, rest=options: bag(t, next(ids), at, *rest),
            moved=count * table[0].nbytes,
        )


def others(batch: int) -> Iterator[Problem]:
    x = floats(batch, 1024)
    relu, gelu = partial(torch.clamp_min, min=0), torch.nn.functional.gelu
    for name, function in ("relu", relu), ("exp", torch.exp), ("tanh", torch.tanh), ("gelu", gelu):
        yield Problem(
            f"{name} {list(x.shape)}",
            [x],
            lambda x, out, name=name: pengdnn.elementwise(name, x, out=out),
            lambda x, out, function=function: function(x, out=out),
            (name, 0),
        )
    yield Problem(
        f"add {list(x.shape)} and a row",
        [x, floats(1, 1024)],
        lambda x, row, out: pengdnn.elementwise("add", x, row, out=out),
        lambda x, row, out: torch.add(x, row, out=out),
        ("add", 0),
    )
    yield Problem(
        f"sum {[batch, 26, 16]}, axis 1",
        [floats(batch, 26, 16)],
        lambda x, out: pengdnn.reduce("sum", x, 1, True, out=out),
        lambda x, out: torch.sum(x, 1, True, out=out),
        ("sum", 0),
    )
    for name, source, dtype in (
        (f"reorder {list(x.shape)} to bfloat16", x, bfloat16),
        (f"reorder {[batch, 50, 64]} to {[batch, 64, 50]}", floats(batch, 50, 64).mT, None),
    ):
        yield Problem(
            name,
            [source],
            lambda x, out, dtype=dtype: pengdnn.reorder(x, dtype=dtype, out=out),
            lambda x, out: out.copy_(x),
            ("reorder", 0),
        )
    yield Problem(
        f"layer_norm {list(x.shape)} bfloat16",
        [aligned(x.astype(bfloat16)), floats(1024), floats(1024)],
        lambda x, scale, shift, out: pengdnn.layer_norm(x, scale, shift, out=out),
        lambda x, scale, shift, _: torch.layer_norm(x, (1024,), scale, shift),
        ("layer_norm", 0),
    )
    a = scipy.sparse.random_array((batch, 10**4), density=0.005, format="csr", dtype="f", rng=rng)
    theirs = torch.sparse_csr_tensor(*map(tensor, (a.indptr, a.indices, a.data)), a.shape)
    yield Problem(
        f"CSR {list(a.shape)} with 50 a row, times 64 columns",
        [floats(10**4, 64)],
        lambda b, out: pengdnn.sparse_matmul(a, b, out=out),
        lambda b, out: torch.mm(theirs, b, out=out),
        moved=a.nnz * 64 * 4,
    )


def arguments(problem: Problem, convert: Callable) -> list:
    def converted(each: object) -> object:
        if isinstance(each, Turns):
            return cycle([convert(row) for row in (each.rows[0], *rng.permutation(each.rows))])
        return list(map(convert, each)) if isinstance(each, list) else convert(each)

    return list(map(converted, problem.arrays))


def measure(problem: Problem) -> dict[str, float]:
    """Each library's seconds, and those of a copy that reads and writes as many bytes in all."""
    ours, theirs = arguments(problem, np.asarray), arguments(problem, tensor)
    expected = problem.ours(*ours, None)
    outs = [aligned(np.zeros_like(expected)) for _ in range(3)]
    result = problem.torch(*theirs, tensor(outs[1]))
    results = [(result[0] if isinstance(result, tuple) else result).float().numpy()]
    loops = {
        "pengdnn": looped(problem.ours, *ours, outs[0]),
        "PyTorch": looped(problem.torch, *theirs, tensor(outs[1])),
    }
    inputs = ours[0] if isinstance(ours[0], list) else ours
    if problem.onednn and (loop := onednn_operators.primitive(*problem.onednn, [*inputs, outs[2]])):
        loops["oneDNN"] = loop
        loop(1)
        results.append(outs[2])
    for result in results:
        tolerance = 1e-4 if expected.itemsize == 4 else 2e-2
        np.testing.assert_allclose(np.float32(result), np.float32(expected), tolerance, tolerance)
    half = ((problem.moved or sum(x.nbytes for x in inputs)) + expected.nbytes) // 2
    source, goal = (aligned(np.ones(half, np.uint8)) for _ in range(2))
    loops["copy"] = partial(onednn_operators.copy, goal.ctypes.data, source.ctypes.data, half)
    return interleaved(loops, 7)


def compare(family: Callable[[int], Iterator[Problem]]) -> None:
    title, ratios = family.__name__, {batch: [] for batch in BATCHES}
    report.header(f"{title}, µs", "pengdnn", "oneDNN", "PyTorch", "Speed-up", "Share of copy speed")
    for batch in BATCHES:
        for problem in family(batch):
            seconds = measure(problem)
            times = [seconds.get(name) for name in ("pengdnn", "oneDNN", "PyTorch")]
            ratios[batch].append(min(filter(None, times[1:])) / times[0])
            cells = (report.micros(time) if time else "" for time in times)
            share = f"{seconds['copy'] / times[0]:.0%}"
            report.row(problem.name, *cells, f"{ratios[batch][-1]:.2f}x", share)
    means = (f"batch {batch}: {geometric_mean(each):.2f}x" for batch, each in ratios.items())
    print(f"\n{title} at", ", ".join(means))
    if family is not others:
        report.mean_verdict(title, chain(*ratios.values()), TARGET)


if __name__ == "__main__":
    pengdnn.set_num_threads(1)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Sparse")
    families = {f.__name__: f for f in (softmax, norms, sigmoid, concat, embedding_bag, others)}
    with torch.inference_mode():
        for chosen in sys.argv[1:] or families:
            compare(families[chosen])
