"""Reductions against eager mode, on inputs where a plain sum goes wrong."""

import pytest
import torch
from torch.nn import functional as F

from support.pytorch import assert_like_eager, compiled


@pytest.mark.filterwarnings("ignore:std.*degrees of freedom")
def test_variances_at_any_offset_and_size(log):
    def spreads(x):
        return x.std(2), x.var(1), x.std((0, 2), correction=0), x[..., :1].std(2)

    def in_double(x):
        return tuple(each.float() for each in spreads(x.double()))

    fast, noise = compiled(spreads, dynamic=True), torch.randn(3, 9, 50)
    for offset, size in (0.1, 0), (19.99, 0), (1.7e9, 0), (3e38, 0), (1.7e9, 300), (0, 3e18):
        assert_like_eager(fast, in_double, offset + size * noise, rtol=1e-6, atol=0)
    assert not {"var.correction", "std.correction"} & set(log.left_to_pytorch)


def test_running_totals_have_pytorchs_bits():
    def totals(x):
        return x.cumsum(0), x.cumsum(1), x.cumprod(0), x.flatten().cumsum(0)

    assert_like_eager(compiled(totals), totals, 1 + torch.randn(20000, 5) / 1000, rtol=0, atol=0)


def test_long_sums_of_tenths():
    def sums(x):
        return x.mean(), x.sum(0), x.t().sum(1), x.view(4, -1).mean(1), x.view(2, -1, 8).sum(1)

    assert_like_eager(compiled(sums), sums, torch.full((100_000, 16), 0.1), rtol=1e-6, atol=0)


def test_whole_means_are_whole():
    def means(x, table, ids):
        return x.mean((1, 2)).floor(), F.embedding_bag(ids, table, mode="mean").floor()

    x = torch.randint(99, (200, 7, 41))
    x[:, 0, 0] -= x.sum((1, 2)) % (7 * 41)
    table, ids = torch.arange(200.0).view(10, 20), torch.arange(10)[:, None].repeat(1, 41)
    assert_like_eager(compiled(means), means, x.float(), table, ids, rtol=0, atol=0)


def test_the_norm_of_a_one_hot_row_is_its_element():
    def norms(x, lone):
        return x.norm(dim=1), x.norm(1, 1), F.normalize(x), lone.norm(dim=1)

    x = F.one_hot(torch.arange(200) % 41) * torch.randn(200, 1) * 1000
    lone = torch.tensor([[1e30], [-1e-30]])
    assert_like_eager(compiled(norms), norms, x, lone, rtol=0, atol=0)


def test_a_constant_equals_its_mean(our_kernel_runs):
    def is_level(x):
        return x == x.mean(2, keepdim=True), x == x.mean((1, 2), keepdim=True)

    assert all(each.all() for each in compiled(is_level)(torch.rand(200, 1, 1).repeat(1, 7, 41)))
