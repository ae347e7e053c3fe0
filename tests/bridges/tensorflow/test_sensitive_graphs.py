"""Random steps after arithmetic, against stock TensorFlow in a session and as a function."""

import pytest

from support.models import as_a_function, export, optimized, spec
from support.sensitive import REQUEST_SIZES, WIDTH, Graph, assert_same, groups, request
from support.sensitive.tensorflow_host import TensorFlow


@pytest.mark.parametrize("seeds", groups("SENSITIVE_SEEDS", "0:20", 10), ids=str)
def test_agrees_with_stock(seeds, tmp_path):
    host, graphs = TensorFlow(), {}

    def model(**inputs):
        for seed in seeds:
            graphs[seed] = Graph(seed, host, *(inputs[f"{name}{seed}"] for name in "abn"))
        return [graph.results for graph in graphs.values()]

    def joined(requests):
        return {f"{name}{seed}": x for seed in seeds for name, x in requests[seed].items()}

    specs = joined({seed: dict.fromkeys("abn", spec(None, WIDTH)) for seed in seeds})
    source = export(tmp_path, model, specs, host.variables.values())
    checked = joined({seed: request(seed, 2) for seed in seeds})
    pair = optimized(source, checked)
    assert pair.fast.executed_ops(checked)["PengDnnRegion"] >= 1
    for fast, stock in (pair.fast, pair.stock), map(as_a_function, (pair.path, source)):
        for rows in REQUEST_SIZES:
            requests = {seed: request(seed, rows) for seed in seeds}
            actual, expected = iter(fast(joined(requests))), iter(stock(joined(requests)))
            for seed, graph in graphs.items():
                sides = ([next(side) for _ in graph.results] for side in (actual, expected))
                assert_same(seed, graph, requests[seed], *sides)
