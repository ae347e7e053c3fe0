"""Run a small PyTorch ranking model in eager mode and through both entry points, and time them.

    python examples/compile_torch.py

The weights are random.
"""

import timeit

import torch
from torch import nn

import pengdnn.torch

FIELDS, VOCABULARY, NUMBERS = 12, 10_000, 13


class Ranker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fields = nn.ModuleList(nn.Embedding(VOCABULARY, 16) for _ in range(FIELDS))
        self.history = nn.EmbeddingBag(VOCABULARY, 16)
        self.tower = nn.Sequential(
            nn.Linear(16 * (FIELDS + 1) + NUMBERS, 128),
            nn.BatchNorm1d(128),
            nn.ReLU(),
            nn.Linear(128, 1),
        )

    def forward(self, ids: torch.Tensor, history: torch.Tensor, numbers: torch.Tensor):
        fields = [table(ids[:, i]) for i, table in enumerate(self.fields)]
        return self.tower(torch.cat([*fields, self.history(history), numbers], 1)).sigmoid()


def request(batch: int) -> tuple[torch.Tensor, ...]:
    ids, history = (torch.randint(VOCABULARY, (batch, length)) for length in (FIELDS, 20))
    return ids, history, torch.rand(batch, NUMBERS)


model = Ranker().eval()
forms = {
    "eager": model,
    "torch.compile": torch.compile(model, backend="pengdnn"),
    "optimize": pengdnn.torch.optimize(model, request(8)),
}

with torch.inference_mode():
    for batch in 1, 256:
        inputs = request(batch)
        for name, form in forms.items():
            torch.testing.assert_close(form(*inputs), model(*inputs), rtol=1e-4, atol=1e-5)
            seconds = min(timeit.repeat("form(*inputs)", number=20, globals=globals())) / 20
            print(f"batch {batch:3}  {name:13} {seconds * 1e6:7.1f} µs")
