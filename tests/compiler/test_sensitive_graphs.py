"""Random steps after arithmetic in the neutral graph, against correctly rounded NumPy."""

import numpy as np
import pytest

from pengdnn.compiler import compile_graph
from pengdnn.native._runtime import Executable
from pengdnn.targets import host_target
from support.sensitive import REQUEST_SIZES, Graph, assert_same, groups, request
from support.sensitive.neutral import Neutral, NumPy

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


@pytest.mark.parametrize("seeds", groups("NEUTRAL_SEEDS", "0:40", 5), ids=str)
def test_agrees_with_numpy(seeds):
    host = Neutral()
    results = [result for seed in seeds for result in Graph(seed, host, *host.inputs).results]
    program = Executable(compile_graph(host.build.graph(*results), host_target()), host.weights)
    for rows in REQUEST_SIZES:
        inputs = request(seeds[0], rows)
        actual = program.run(tuple(inputs.values()))
        for seed in seeds:
            with np.errstate(all="ignore"):
                oracle = Graph(seed, NumPy(), *inputs.values())
            count = len(oracle.results)
            assert_same(seed, oracle, inputs, actual[:count], oracle.results)
            actual = actual[count:]
