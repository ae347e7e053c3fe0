from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pengdnn.graph import Builder, Graph
from pengdnn.jit.dtypes import DType
from pengdnn.ops import programs
from pengdnn.ops.arrays import Floats, as_floats, run_into, sizes


def sigmoid(x: object, *, out: Floats | None = None) -> Floats:
    """1 / (1 + exp(-x)), within 4 ulp wherever the result is a normal float32."""
    array = as_floats(x, "x")
    program = programs.executable(elementwise_graph, "sigmoid")
    return run_into(out, array.shape, program, {"x": array.ravel()}, (array.size,))


def softmax(x: object, axis: int = -1, *, out: Floats | None = None) -> Floats:
    """exp(x) / sum(exp(x)) along an axis. A line of nothing but -inf gives NaN."""
    array = as_floats(x, "x")
    axis = normalize_axis_index(axis, array.ndim, "axis")
    inner = prod(array.shape[axis + 1 :])
    folded = (prod(array.shape[:axis]), array.shape[axis], *([] if inner == 1 else [inner]))
    program = programs.executable(softmax_graph, len(folded))
    inputs = {"x": np.ascontiguousarray(array).reshape(folded)}
    return run_into(out, array.shape, program, inputs, folded)


def elementwise_graph(function: str) -> Graph:
    build = Builder()
    return build.graph(build.apply(function, build.input("x", DType.F32, sizes("x", 1))))


def softmax_graph(rank: int) -> Graph:
    build = Builder()
    return build.graph(build.softmax(build.input("x", DType.F32, sizes("x", rank)), 1))
