"""Random steps after arithmetic, against eager mode."""

import pytest
import torch

import pengdnn.torch
from support.sensitive import REQUEST_SIZES, Graph, assert_same, groups, request
from support.sensitive.torch_host import PyTorch

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


class Model(PyTorch):
    def __init__(self, seeds):
        super().__init__()
        self.seeds = seeds

    def forward(self, *requests):
        graphs = (Graph(seed, self, *each) for seed, each in zip(self.seeds, requests, strict=True))
        return [graph.results for graph in graphs]


@pytest.mark.filterwarnings("error:pengdnn")
@pytest.mark.parametrize("seeds", groups("SENSITIVE_SEEDS", "0:10", 10), ids=str)
def test_agrees_with_eager(seeds):
    def tensors(rows):
        return tuple(tuple(map(torch.from_numpy, request(seed, rows).values())) for seed in seeds)

    model = Model(seeds)
    fast = pengdnn.torch.optimize(model, tensors(2))
    for rows in filter(None, REQUEST_SIZES):  # PyTorch runs an empty batch.
        for seed, inputs, actual in zip(seeds, tensors(rows), fast(*tensors(rows)), strict=True):
            eager = Graph(seed, model, *inputs)
            assert_same(seed, eager, request(seed, rows), actual, eager.results)
