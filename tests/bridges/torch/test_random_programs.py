"""Random mixtures of our ops, PyTorch's, views and writes, which try the cutting into regions."""

import os
import random

import pytest
import torch

from support.pytorch import assert_like_eager, compiled

SEEDS = range(*map(int, os.environ.get("GRAPH_SEEDS", "0:2").split(":")))
WIDTH = 6
WEIGHTS = torch.nn.Parameter(torch.linspace(-1, 1, WIDTH * WIDTH).view(WIDTH, WIDTH))
STEPS = [
    lambda a, b: (a * b).tanh(),
    lambda a, b: a @ WEIGHTS.T + b,
    lambda a, b: (a.T * 2).T - WEIGHTS[2].exp(),
    lambda a, b: (a @ b.T).softmax(1) @ b,
    lambda a, b: a - b.mean(0),
    lambda a, b: torch.cat([a, b], 1)[:, 1::2],
    lambda a, b: torch.cat([a, b])[1 : len(a) + 1],
    lambda a, b: torch.stack([a, b], 2).unbind(2)[1],
    lambda a, b: a.amax(1, keepdim=True).expand_as(b),
    lambda a, b: torch.nn.functional.layer_norm(a + WEIGHTS[0], [WIDTH], eps=0.1),
    lambda a, b: a.clone().mul_(b).clamp_(-2, 2),
    lambda a, b: a.cumsum(1) / 4,
    lambda a, b: a.logcumsumexp(1),
    lambda a, b: a.T.flip(0).T,
    lambda a, b: a.sort(1).values,
]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed):
    rng = random.Random(seed)
    plan = [(rng.choice(STEPS), rng.randrange(-2, 0), rng.randrange(i + 2)) for i in range(10)]
    kept = [-1, *rng.sample(range(12), 2)]

    def program(x, y):
        values = [x.sigmoid(), y]
        for step, a, b in plan:
            values.append(step(values[a], values[b]))
        return [values[i] for i in kept]

    fast = compiled(program)
    for rows in 7, 40:
        arguments = torch.randn(rows, WIDTH), torch.randn(WIDTH, rows).T
        arguments[0][rows // 2, 1] = torch.nan if rows == 40 and seed % 2 else 0
        for argument in arguments:
            torch._dynamo.mark_dynamic(argument, 0)
        assert_like_eager(fast, program, *arguments)
