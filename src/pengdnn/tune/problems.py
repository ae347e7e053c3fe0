"""Small programs that stand for ranking models, each with a few requests."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, pairwise

import numpy as np

from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder, Graph
from pengdnn.ir.ops.bags import embedding_bag
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.measure.timing import Loop
from pengdnn.native._runtime import Executable
from pengdnn.ops.arrays import Array
from pengdnn.targets import Target

_BATCH = symbol("batch")
_TABLE_FLOATS = 1 << 25  # More than the last cache of most servers gives one core.
_SETS_OF_IDS = 256
NONZERO_PERCENTAGES = range(15, 90, 10)
FEW_ROWS = 1, 2, 3, 4, 8, 16, 32


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    graph: Graph
    weights: tuple[Array, ...]
    cases: dict[str, Sequence[Array]]
    """Each is timed by itself, and takes its inputs in turn."""
    _programs: dict[Target, Executable] = field(default_factory=dict)

    def loop(self, target: Target, case: str) -> Loop:
        run, inputs = self._compiled(target).run, cycle(self.cases[case])

        def loop(times: int) -> None:
            for _ in range(times):
                run((next(inputs),))

        return loop

    def results(self, target: Target) -> list[bytes]:
        run = self._compiled(target).run
        return [np.asarray(run((first,))).tobytes() for first, *_ in self.cases.values()]

    def _compiled(self, target: Target) -> Executable:
        if target not in self._programs:
            self._programs[target] = Executable(compile_graph(self.graph, target), self.weights)
        return self._programs[target]


def dense_layers(widths: Sequence[int] = (1200, 640, 200, 72)) -> Problem:
    """No ReLU, so that no zeros are skipped. The first layer outgrows L2, and the others fit."""
    build, weights = Builder(), list[Array]()
    x = build.input("x", DType.F32, (_BATCH, widths[0]))
    for k, n in pairwise(widths):
        weights += [_floats(k, n) / k**0.5, _floats(n)]
        kernel, bias = (
            build.input(f"w{len(weights)}.{w.ndim}", DType.F32, w.shape, True) for w in weights[-2:]
        )
        x = build.apply("add", build.matmul(x, kernel), bias)
    cases = _cases(lambda rows: [_floats(rows, widths[0])], "batch {}", (1, 20, 200))
    return Problem("Dense layers", build.graph(x), tuple(weights), cases)


def rectified_layer(k: int = 640, n: int = 384, rows: int = 96) -> Problem:
    def inputs(percentage: int) -> Iterator[Array]:
        """Several, or the branch predictor would learn where the zeros are."""
        for seed in range(8):
            yield percentage / 100 - np.random.default_rng(seed).random((rows, k), np.float32)

    build = Builder()
    x = build.apply("relu", build.input("x", DType.F32, (_BATCH, k)))
    graph = build.graph(build.matmul(x, build.input("w", DType.F32, (k, n), True)))
    cases = _cases(lambda share: [*inputs(share)], "{}% set", NONZERO_PERCENTAGES)
    return Problem("A layer after a ReLU", graph, (_floats(k, n),), cases)


def narrow_layer(k: int = 896, n: int = 768) -> Problem:
    build = Builder()
    x, w = build.input("x", DType.F32, (_BATCH, k)), build.input("w", DType.F32, (k, n), True)
    graph = build.graph(build.matmul(x, build.cast(w, DType.BF16)))
    cases = _cases(lambda rows: [_floats(rows, k)], "batch {}", FEW_ROWS)
    return Problem("A layer on bf16 weights", graph, (_floats(k, n),), cases)


def lookups(width: int, ids: tuple[int, ...]) -> Problem:
    """Of rows that are not in any cache. A matrix of ids is a bag for each row."""
    is_pooled = len(ids) > 1
    table = np.resize(_floats(4099), (_TABLE_FLOATS // width, width))
    build = Builder()
    numbers = build.input("ids", DType.I64, (_BATCH, *ids[1:]))
    rows = build.input("table", DType.F32, table.shape, True)
    found = embedding_bag(build, rows, numbers, None) if is_pooled else build.gather(rows, numbers)
    sets = np.random.default_rng(0).integers(0, len(table), (_SETS_OF_IDS, *ids))
    name = "Embedding bags" if is_pooled else "Lookups"
    return Problem(name, build.graph(found), (table,), {f"batch {ids[0]}": list(sets)})


def _cases(
    make: Callable[[int], Sequence[Array]], name: str, numbers: Sequence[int]
) -> dict[str, Sequence[Array]]:
    return {name.format(number): make(number) for number in numbers}


def _floats(*shape: int) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)
