"""Positions and top values are eager mode's own, with ties and NaN, or else the op stays."""

import math

import pytest
import torch

from support.pytorch import assert_like_eager, compiled

LEVELS = torch.tensor([-math.inf, -3.4028235e38, -1, -0.0, 0, 1, 3.4028235e38, math.inf, math.nan])


def tied(*shape):
    """Each row draws from its own range of levels, so that every level is some row's extreme."""
    low = torch.randint(len(LEVELS), (shape[0], *[1] * (len(shape) - 1)))
    return LEVELS[(low + torch.randint(3, shape)) % len(LEVELS)]


def assert_exact(function, *arguments, **options):
    assert_like_eager(compiled(function, **options), function, *arguments, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_positions(dtype, log):
    def positions(x):
        return (
            (x.argmax(2), x.argmin(-1, keepdim=True), x.argmax(1), x.argmin(0), x.mT.argmin()),
            (x.max(2), x.min(1, keepdim=True), x.mT.max(1).indices, x[:, :1].argmax(1)),
        )

    assert_exact(positions, tied(200, 3, 37).to(dtype))
    assert (log.programs, log.left_to_pytorch) == (1, {})


def test_top_values(log):
    def tops(x):
        return [x.topk(k, largest=largest).values for k in (1, 3, 7) for largest in (True, False)]

    assert_exact(tops, torch.cat([tied(300, 7), torch.randn(50, 7)]))
    assert (log.programs, log.left_to_pytorch) == (1, {})


def test_what_only_pytorch_can_rank_stays(log):
    def ranks(x):
        x = x + 1
        tops = x[:, :5].topk(2), x.topk(2).values, x[:, :5].topk(2, sorted=False).values
        return tops, x[:, :5].topk(2, 0).values, x.long().argmax(1)

    assert_exact(ranks, torch.randint(3, (6, 40)).float())
    assert "the order of unsorted results" in log.text
    assert set(log.left_to_pytorch) == {"topk"}
