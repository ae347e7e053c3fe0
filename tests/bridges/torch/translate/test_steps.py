"""Steps land on eager mode's side, and 16-bit tensors follow its rules for numbers."""

import math

import pytest
import torch
from torch import nn

from support.pytorch import assert_like_eager, compiled

F = nn.functional


def assert_exact(function, *arguments):
    assert_like_eager(compiled(function), function, *arguments, rtol=0, atol=0)


def test_a_count_picks_the_same_row(log):
    table, layer = nn.Embedding(32, 4), torch.eye(4)
    assert_exact(lambda n: table(torch.log2(n + 1.0).long()) @ layer, torch.arange(70_000))
    assert not log.left_to_pytorch  # Of integers, it is a search among known edges.
    assert_exact(lambda n: table(torch.log2(n + 1).long()) @ layer, torch.arange(70_000.0))
    assert "last bits" in log.left_to_pytorch["log2"]
    assert set(log.left_to_pytorch) == {"log2", "_to_copy"}


def test_logarithms_of_powers_are_whole_for_a_floor_outside_the_graph():
    twos, tens = 2.0 ** torch.arange(-30, 31), 10.0 ** torch.arange(11)
    assert_exact(lambda a, b: (a.log2(), b.log10()), twos, tens)


def test_a_quotient_of_a_product_is_whole_and_fuses(log):
    x, ones = torch.zeros(200, 8), torch.ones(8, 2)
    x[:, 0] = torch.arange(200.0) * 41 * 7
    scale = torch.nn.Parameter(torch.tensor([1 / 41, math.inf]))
    assert_exact(lambda x: [((x @ ones) / 41).floor(), (x @ ones * scale).ceil()], x)
    assert not log.left_to_pytorch


def test_a_one_hot_row_over_its_length_is_one():
    def lengths(x):
        spelled = x.square().sum(1, keepdim=True).sqrt()
        return x / spelled >= 1, x / x.norm(dim=1, keepdim=True) >= 1, F.normalize(x) == 1

    assert_exact(lengths, torch.eye(8)[torch.arange(200) % 8] * torch.arange(1.0, 201)[:, None])


def test_steps_that_pytorch_takes_bind_the_chain_too(log):
    def steps(x):
        edges, logs = torch.arange(20.0) * math.log(2), (x + 1).log()
        return torch.bucketize(logs, edges), x.sigmoid().topk(2).indices, (-x).exp() > 0

    assert_exact(steps, torch.cat([2.0 ** torch.arange(20) - 1, torch.arange(80.0, 108)]))
    assert {"log", "sigmoid", "exp"} <= set(log.left_to_pytorch)


def test_fast_formulas_stay_before_a_sum(log):
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16), nn.Linear(16, 5))
    assert_exact(lambda x: model(x).argmax(1), torch.randn(9, 8))
    assert not log.left_to_pytorch


def test_a_cast_of_what_does_not_fit():
    x = torch.tensor([math.nan, math.inf, -math.inf, 1e20, 3e9, -3e9, 2.5] * 3)
    assert_exact(lambda x: [x.int().clamp(0, 9), x.long().clamp(0, 9)], x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_tensor_with_a_number(dtype, log):
    def mixed(x, whole, one):
        c = 1.7123
        return [
            *(x + c, x - c, c - x, x * c, x / c, x > c, x == c, x.clamp(-c, c), x**2, x**3),
            *(x + one, one - x, x * one, one * x, x / one, one / x, torch.maximum(x, one)),
            *(x + whole, x * whole, x / whole, x * whole[7], x % 257, x < whole),
            *(F.leaky_relu(x, c), torch.where(x > 0, x, c), x.masked_fill(x > 0, c) - x),
        ]

    x = torch.cat([torch.randn(500) * 3, torch.tensor([1.7123])]).to(dtype)
    assert_exact(mixed, x, torch.randint(1, 3000, x.shape), torch.tensor(1.7123))
    assert not log.left_to_pytorch
