"""Neutral graphs from functions, and what is left of them after the rules."""

from pengdnn.compiler import compile_graph, schedule_of
from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable
from pengdnn.passes.pipeline import simplified
from pengdnn.targets import host_target
from support.cases.case import weight_inputs

B, ROWS = symbol("b"), 9


def traced(function, inputs, weights):
    """The graph and its results. A leading size of ROWS stands for the batch."""
    build = Builder()
    shapes = [(B if x.shape[0] == ROWS else x.shape[0], *x.shape[1:]) for x in inputs]
    values = [build.input(f"x{i}", DType.F32, shape) for i, shape in enumerate(shapes)]
    graph = build.graph(*function(build, *values, *weight_inputs(build, *weights)))
    results = Executable(compile_graph(graph, host_target()), tuple(weights)).run(tuple(inputs))
    return graph, results


def multiply_adds(graph):
    return simplified(graph).multiply_adds({}, ROWS)


def each_run(graph, kind):
    values = schedule_of(graph, host_target()).graph.values()
    return [v for v in values if isinstance(v.op, kind) and not v.is_static]
