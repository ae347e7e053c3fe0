"""What a case is, and what the tables share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol

B, K, N, T = (symbol(name) for name in "bknt")
F32, I32, I64 = DType.F32, DType.I32, DType.I64
WIDTHS = (1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33)
ROWS = (0, 1, 2, 3, 4, 5, 6, 7, 13, 70)


@dataclass(frozen=True)
class Case:
    build: Callable
    """Takes a Builder and returns the outputs. Weights are the last inputs."""
    oracle: Callable
    """Takes the inputs, with floats widened, and returns the outputs."""
    requests: list
    weights: tuple = ()
    tolerance: float = 2e-5

    def graph(self):
        builder = Builder()
        return builder.graph(*self.build(builder))

    def expected(self, request):
        arrays = (a.astype(float) if a.dtype.kind == "f" else a for a in (*request, *self.weights))
        with np.errstate(all="ignore"):
            return self.oracle(*arrays)


def weight_inputs(build, *arrays):
    return [build.input(f"w{i}", DType.of(a.dtype), a.shape, True) for i, a in enumerate(arrays)]


def random_ids(limit, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(0, limit, shape).astype(dtype)
