import operator

import numpy as np

from pengdnn.ir import Builder, Graph
from pengdnn.ir.ops import ranking
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_dense
from pengdnn.ops.graphs import input_of, merged


def top_k(x: object, k: int) -> tuple[Array, Array]:
    """The k greatest floats along the last axis, in falling order, and their int64 positions.

    Of equal ones, the earlier comes first. NaN is above any number.
    """
    array, count = as_dense(x, "x", (DType.F32,)), operator.index(k)
    if not array.ndim or not 0 <= count <= array.shape[-1]:
        raise ValueError(f"x of shape {array.shape} has no {count} best along its last axis")
    program = programs.executable(top_k_graph, array.ndim)
    scores, positions = program.run((array, np.empty((count, 0), np.float32)))
    return scores, positions


def top_k_graph(rank: int) -> Graph:
    build, k = Builder(), symbol("k")
    x = input_of(build, "x", (DType.F32, (None,) * rank))
    build.input("k", DType.ANY, (k, 0))
    results = ranking.top_k(build, merged(build, x, [rank - 1]), k, ranking.Order(True, True))
    return build.graph(*(build.reshape(result, (*x.shape[:-1], k)) for result in results))
