"""Compiles PyTorch code, and compares it with eager mode."""

import torch
from torch.utils._pytree import tree_leaves

from pengdnn.native._runtime import completed_runs


def compiled(function, **options):
    return torch.compile(function, backend="pengdnn", fullgraph=True, **options)


def assert_like_eager(fast, eager, *arguments, rtol=1e-4, atol=1e-5):
    """In values, types and layouts, and with a program of ours having run."""
    before = completed_runs()
    actual, expected = fast(*arguments), eager(*arguments)
    assert completed_runs() > before
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    assert _layouts(actual) == _layouts(expected)


def randomized(module):
    """For inference, with no bias or statistic left at a neutral value."""
    for name, tensor in module.state_dict().items():
        if tensor.ndim == 1 and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if name.endswith(("var", "weight")) else tensor.normal_(
                0, 0.3
            )
    return module.eval()


class Ranker(torch.nn.Module):
    def __init__(self):
        super().__init__()
        nn = torch.nn
        self.items = nn.Embedding(50, 8)
        self.tower = nn.Sequential(
            nn.Linear(12, 24), nn.BatchNorm1d(24), nn.ReLU(), nn.Linear(24, 1)
        )
        randomized(self)

    def forward(self, features):
        x = torch.cat([self.items(features["item"]), features["dense"]], 1)
        return self.tower(x).sigmoid().squeeze(1)

    @staticmethod
    def request(batch):
        return {"item": torch.randint(50, (batch,)), "dense": torch.randn(batch, 4)}


def _layouts(results):
    tensors = (leaf for leaf in tree_leaves(results) if isinstance(leaf, torch.Tensor))
    return [[s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1] for t in tensors]
