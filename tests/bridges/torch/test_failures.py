"""When LLVM fails, and when a release of PyTorch lacks what the bridge needs."""

import ctypes.util
import datetime
import importlib

import pytest
import torch
from torch import nn

import pengdnn.bridges.torch
from pengdnn import PengDNNError
from pengdnn.bridges.torch.run import programs, states
from pengdnn.native._runtime import completed_runs
from pengdnn.torch import optimize
from support.llvm import break_programs
from support.pytorch import compiled

REASON = "a region stays with PyTorch: LLVM .* Cannot select"


class ThreeRegions(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        first = self.layer(x).relu()
        second = first.sort().values * torch.rand(8) + first.view(len(x), 2, 4).flatten(1)
        return (second.sort().values - torch.rand(8)).tanh() + first, second.T


@pytest.mark.parametrize("broken", [{0}, {1}, {0, 1, 2}])
def test_pytorch_runs_the_regions_that_llvm_fails_on(broken, monkeypatch, tmp_path):
    break_programs(monkeypatch, tmp_path, broken)
    model = ThreeRegions()
    fast = compiled(model, dynamic=True)
    with pytest.warns(match=REASON):
        fast(torch.randn(3, 8))
    x, before, results = torch.randn(5, 8), completed_runs(), []
    for call in fast, model:
        torch.manual_seed(1)
        results.append(call(x))
    torch.testing.assert_close(*results)
    assert completed_runs() - before == 3 - len(broken)


def test_optimize_leaves_a_long_region_to_pytorch(monkeypatch, tmp_path):
    break_programs(monkeypatch, tmp_path, {0})
    model, x = nn.Sequential(*[nn.Softmax(1), nn.ReLU()] * 80), torch.randn(3, 8)
    with pytest.warns(match=REASON):
        fast = optimize(model, (x,), dynamic_axes=())
    before = completed_runs()
    assert torch.equal(fast(x), model(x))
    assert completed_runs() == before


def refused(reason):
    return pytest.raises(PengDNNError, match=f"cannot work with PyTorch 2.*{reason}")


def test_a_missing_private_name_is_named(monkeypatch):
    monkeypatch.delattr(torch._C, "_any_requires_grad")
    with refused("it has no torch._C._any_requires_grad"):
        importlib.reload(pengdnn.bridges.torch)


def test_a_missing_c_function_is_named(monkeypatch):
    monkeypatch.setattr(torch._C, "__file__", ctypes.util.find_library("m"))
    with refused("torch_parallel_for"):
        programs.host.__wrapped__()


def test_another_exchange_api_is_refused(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", datetime.datetime_CAPI)
    with refused("another DLPack exchange API"):
        programs.host.__wrapped__()


def test_counters_that_do_not_follow_their_weights_are_refused(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "detach", torch.Tensor.clone)
    with refused("_version"):
        states._check_counters()
