"""Modules as bundles."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn

import pengdnn.torch
from pengdnn.bundle.manifest import read_manifest


class Ranker(nn.Module):
    def __init__(self, rows=50):
        super().__init__()
        self.items, self.history = nn.Embedding(rows, 8), nn.EmbeddingBag(rows, 8)
        self.tower = nn.Sequential(
            nn.Linear(19, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 1)
        )
        self.eval()

    def forward(self, item, features, scale=1.0):
        x = torch.cat([self.items(item), self.history(features["seen"]), features["x"] * scale], 1)
        return {"score": self.tower(x).sigmoid(), "best": x.argmax(1)}


def arguments(rows):
    return (
        torch.randint(50, (rows,)),
        {"seen": torch.randint(50, (rows, 4)), "x": torch.randn(rows, 3)},
        2.0,
    )


def assert_like_eager(folder, module, rows, **tolerances):
    item, features, _ = given = arguments(rows)
    reply = pengdnn.load(folder)({"item": item} | {f"features.{k}": x for k, x in features.items()})
    expected = module(*given)
    assert list(reply) == ["score", "best"]
    np.testing.assert_allclose(reply["score"], expected["score"], **{"atol": 1e-6} | tolerances)
    return reply["best"], expected["best"]


def test_names_batches_and_a_refresh(tmp_path, our_kernel_runs, monkeypatch):
    report = pengdnn.torch.export(module := Ranker(), arguments(1), tmp_path / "old")
    assert not report.not_batched_because
    for rows in 0, 1, 300:
        np.testing.assert_array_equal(*assert_like_eager(tmp_path / "old", module, rows))
    monkeypatch.delattr("pengdnn.compiler.emit")
    pengdnn.torch.refresh(tmp_path / "old", retrained := Ranker(), arguments(9), tmp_path / "new")
    assert_like_eager(tmp_path / "new", retrained, 20)
    with pytest.raises(pengdnn.PengDNNError, match=r"'items.weight' has shape \(60, 8\)"):
        pengdnn.torch.refresh(tmp_path / "old", Ranker(60), arguments(9), tmp_path / "other")


def test_lower_precision(tmp_path):
    module, options = Ranker(), {"precision": "int8", "inputs": [arguments(300)]}
    pengdnn.torch.export(module, arguments(8), tmp_path / "b", **options)
    assert "int8" in {weight.type for weight in read_manifest(tmp_path / "b").weights}
    assert_like_eager(tmp_path / "b", module, 100, atol=0.01)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda x: x.T, ["output"]),
        (lambda x: (x + 1, None, [x * 2]), ["output.0", "output.2.0"]),
        (lambda x: Pair(x.amin(1), x.amax(1)), ["low", "high"]),
    ],
)
def test_outputs_are_named_after_their_structure(tmp_path, function, names):
    pengdnn.torch.export(Function(function), (x := torch.randn(3, 4),), tmp_path / "b")
    reply = pengdnn.load(tmp_path / "b")(x=x.numpy())
    expected = [y for y in torch.utils._pytree.tree_leaves(function(x)) if y is not None]
    torch.testing.assert_close(
        {k: torch.tensor(y) for k, y in reply.items()}, dict(zip(names, expected, strict=True))
    )


@pytest.mark.parametrize(
    ("is_usual", "served", "refused"),
    [
        (lambda n: n < 10, (1, 9), (10, 50)),
        (lambda n: n % 2 == 0, (2, 50), (1, 7)),
        (lambda n: n != 1, (2, 50), (1,)),
    ],
)
def test_sizes_at_which_the_module_takes_another_path_are_refused(
    tmp_path, is_usual, served, refused
):
    module = Function(lambda x: x * 2 if is_usual(x.shape[0]) else x + 1)
    pengdnn.torch.export(module, (torch.randn(4, 3),), tmp_path / "b")
    model = pengdnn.load(tmp_path / "b")
    for rows in served:
        assert (model(x=np.full((rows, 3), 4))["output"] == 8).all()
    for rows in refused:
        with pytest.raises(ValueError, match=r"traced for other sizes.*'x'"):
            model(x=np.ones((rows, 3)))


def test_a_module_that_does_not_compile_whole_or_disagrees(tmp_path):
    calls, is_traced = itertools.count(1), torch.compiler.is_exporting
    for function, message in [
        (lambda x: x.sort()[0], r"(?s)sort 'sort': there is no kernel.*pengdnn.torch.optimize"),
        (lambda x: x * next(calls), "disagrees with itself"),
        (lambda x: x * (1.001 if is_traced() else 1), "disagrees with the module"),
    ]:
        with pytest.raises(pengdnn.PengDNNError, match=message):
            pengdnn.torch.export(Function(function), (torch.randn(4, 3),), tmp_path / "b")
    assert not list(tmp_path.iterdir())
