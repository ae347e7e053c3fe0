"""What users of `torch.compile` rely on, besides the ops' values."""

import gc
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from pengdnn.bridges.torch.capture import backend
from pengdnn.bridges.torch.run import states
from support.pytorch import Ranker, assert_like_eager, compiled


def test_a_symbolic_batch_needs_one_program_and_one_packing(log):
    model, packed = Ranker(), set(states._entries)
    fast = compiled(model)
    for batch in 4, 7:
        assert_like_eager(fast, model, Ranker.request(batch))
    packed = set(states._entries) - packed
    for batch in 64, 33, 2, 1000:
        assert_like_eager(fast, model, Ranker.request(batch))
    assert log.programs == 2
    known = set(states._entries)
    assert_like_eager(fast, model, Ranker.request(1))
    assert fast(Ranker.request(0)).shape == (0,)
    assert log.programs == 2
    assert packed <= known == set(states._entries)


def test_changed_weights_are_packed_again(log):
    model, request = Ranker(), Ranker.request(5)
    fast, layer = compiled(model), model.tower[0]

    def step(optimizer):
        with torch.enable_grad():
            model(request).sum().backward()
        optimizer.step()

    def gather_statistics():
        model.train()(Ranker.request(20))
        model.eval()

    def in_inference_mode():
        with torch.inference_mode():
            layer.weight[11, 5] -= 9

    changes = [
        lambda: layer.weight.copy_(torch.randn(24, 12)),
        lambda: layer.weight[7:17, 5].add_(9),
        lambda: model.load_state_dict(Ranker().state_dict()),
        lambda: model.load_state_dict(Ranker().state_dict(), assign=True),
        lambda: step(torch.optim.SGD(model.parameters(), 0.1)),
        lambda: step(torch.optim.Adam(model.parameters(), 0.1, fused=True)),
        lambda: layer.weight.data.mul_(-1),
        lambda: setattr(layer.weight, "data", torch.randn(24, 12)),
        lambda: model.items.weight.data[request["item"][0]].add_(1),
        gather_statistics,
        in_inference_mode,
    ]
    last = fast(request)
    for change in changes:
        change()
        assert_like_eager(fast, model, request)
        assert not torch.equal(last, last := fast(request))
    assert log.programs == 1


def test_weights_made_in_inference_mode_are_read_live():
    x, other = torch.randn(3, 40), nn.Linear(40, 40)
    with torch.inference_mode():
        compiled(other)(x)
        layer = nn.Linear(40, 40)
        fast = compiled(layer)
        fast(x)
        layer.weight[17, 17] = 9
        assert_like_eager(fast, layer, x)


def test_models_that_share_a_graph_keep_their_own_weights_until_freed(log):
    gc.collect()
    before, x = len(states._entries), torch.randn(3, 8)
    layers = [nn.Linear(8, 16), nn.Linear(8, 16)]
    call = compiled(lambda layer: layer(x))
    for layer in layers * 2:
        assert_like_eager(call, lambda layer: layer(x), layer)
    assert (log.programs, len(states._entries)) == (1, before + 2)
    del layer, layers
    gc.collect()
    assert len(states._entries) == before


def test_weights_are_packed_and_followed_with_inductors_freezing_set():
    layer, x = nn.Linear(8, 16), torch.randn(3, 8)
    fast, before = compiled(layer), set(states._entries)
    with torch._inductor.config.patch(freezing=True):
        fast(x)
    assert set(states._entries) - before
    layer.weight.neg_()
    assert_like_eager(fast, layer, x)


def test_a_mode_that_the_graph_changes():
    def function(x):
        torch.set_grad_enabled(True)
        return x + 1

    fast = compiled(function)
    for _ in range(2):
        torch.set_grad_enabled(False)
        fast(torch.ones(3))
        assert torch.is_grad_enabled()


def test_autocast():
    layer = nn.Linear(8, 16)
    with torch.autocast("cpu"):
        assert_like_eager(compiled(layer), layer, torch.randn(3, 8), rtol=2**-6, atol=2**-6)


def test_strided_inputs():
    def function(x, w):
        return (x @ w).relu(), x * 2

    fast, w = compiled(function, dynamic=False), nn.Parameter(torch.randn(6, 7))
    rows, columns = torch.randn(20, 30), torch.randn(6, 9)
    for x in rows[1:, 3:9], rows[::2, ::5], columns.T, rows[0, :6].expand(5, 6):
        assert_like_eager(fast, function, x, w)
    with_symbolic_strides = compiled(lambda x: x * 2, dynamic=True)
    for x in rows[::2, ::5], rows[::3, ::4]:
        assert_like_eager(with_symbolic_strides, lambda x: x * 2, x)


def test_a_result_of_pytorchs_with_other_strides_than_traced():
    @torch.library.custom_op("pengdnn_tests::by_columns", mutates_args=())
    def by_columns(x: torch.Tensor) -> torch.Tensor:
        return x.T.contiguous().T

    by_columns.register_fake(torch.empty_like)
    x = torch.randn(3, 5)
    assert_like_eager(compiled(lambda x: by_columns(x) + 1), lambda x: x + 1, x)


@pytest.mark.parametrize("writes_inputs", [True, False])
def test_in_place_ops_and_aliases(writes_inputs, our_kernel_runs):
    def function(x, y):
        if writes_inputs:
            x.mul_(2)
            y[:, 1:] += x[:, :2]
        fresh = (x + y).relu_()
        return x, x[0], fresh, fresh.T[1], (x + y).relu(), y.clone()

    def observed(call):
        x, y = torch.arange(-6.0, 6).view(4, 3), torch.ones(4, 3)
        results = call(x, y)
        for step, result in enumerate(results):
            result.add_(10**step)
        return x, y, results, results[0] is x

    torch.testing.assert_close(observed(compiled(function)), observed(function))


def test_a_buffer_that_the_model_updates():
    class Smoother(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("state", torch.zeros(5))

        def forward(self, x):
            return self.state.mul_(0.5).add_(x) * 3

    fast, eager = compiled(Smoother()), Smoother()
    for _ in range(3):
        assert_like_eager(fast, eager, torch.randn(5))


def test_random_numbers_are_drawn_in_order(our_kernel_runs):
    def function(x):
        first, second = torch.rand(5), torch.rand(5)
        return (second * x).logcumsumexp(0) * 2 - first

    x = torch.randn(5)
    torch.manual_seed(1)
    expected = function(x)
    fast = compiled(function)
    fast(x)
    torch.manual_seed(1)
    torch.testing.assert_close(fast(x), expected)


def test_sizes_that_no_input_has_plainly(log):
    def function(x, count):
        doubled = x.repeat(2, 1).logcumsumexp(0)
        picked = x[x[:, 0] > 0]
        return (doubled * 2).view(2, -1, 3).sum(0), x[-count:] + 1, picked.exp().sum(0)

    fast = compiled(function, dynamic=True)
    for rows, count in (6, 2), (9, 4):
        assert_like_eager(fast, function, torch.randn(rows, 3), count)
    assert_like_eager(fast, function, -torch.rand(5, 3), 2)


def test_an_index_is_checked_against_a_size_that_depends_on_data():
    fast = compiled(lambda x: x[x > 0][1] * 2)
    assert fast(torch.tensor([1.0, -2, 3])) == 6
    with pytest.raises(RuntimeError, match="assertion failed"):
        fast(torch.tensor([1.0, -2, -3]))


def test_a_bad_id_raises_index_error():
    model, request = Ranker(), Ranker.request(5)
    fast = compiled(model)
    for bad in 50, -1, 2**32:
        broken = request | {"item": torch.tensor([0, 1, bad, 2, 3])}
        with pytest.raises(IndexError):
            model(broken)
        with pytest.raises(IndexError, match=rf"items.*indices\[2\] = {bad} is not in \[0, 50\)"):
            fast(broken)
    assert_like_eager(fast, model, request)


def test_each_index_is_checked_against_its_own_axis():
    fast, x = compiled(lambda x, i, j: x[i, j]), torch.randn(3, 4)
    for i, j in (0, 4), (1, -5), (3, 0):
        with pytest.raises(IndexError):
            fast(x, torch.tensor([i]), torch.tensor([j]))


def test_pytorch_runs_what_needs_gradients(log):
    model, request = Ranker(), Ranker.request(5)
    backend.warn_of_gradients.cache_clear()
    with torch.enable_grad(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast, weight = compiled(model), model.tower[0].weight
        fast(Ranker.request(3))
        gradients = [torch.autograd.grad(m(request).sum(), weight) for m in (fast, model)]
        assert sum("no gradients" in str(warning.message) for warning in caught) == 1
        torch.testing.assert_close(*gradients)
        assert log.programs == 0
        assert_like_eager(fast, model.requires_grad_(False), request)


def test_clients_on_several_threads():
    layer, inputs = nn.Linear(256, 256), [torch.randn(32, 256) for _ in range(40)]
    fast = compiled(layer.requires_grad_(False))
    with torch.enable_grad():  # As on a new thread.
        fast(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(fast, inputs)), list(map(layer, inputs)))


_ON_THREADS = """
import os, time, torch

def cpu_seconds():
    def of(thread):
        with open(f"/proc/self/task/{thread}/schedstat") as file:
            return int(file.read().split()[0]) / 1e9
    return {thread: of(thread) for thread in os.listdir("/proc/self/task")}

torch.set_grad_enabled(False)
torch.set_num_threads(3)
layer, x = torch.nn.Linear(512, 512), torch.randn(2048, 512)
expected = layer(x).exp()
fast = torch.compile(lambda x: layer(x).exp(), backend="pengdnn")
torch.compile(lambda x: x + 1, backend="aot_eager")(x)  # It may start a thread for a progress bar.
threads = cpu_seconds()
on_three = fast(x)
torch.testing.assert_close(on_three, expected, rtol=1e-4, atol=1e-5)
before = cpu_seconds()
for _ in range(5):
    fast(x)
after = cpu_seconds()
assert after.keys() == threads.keys()
assert sum(after[thread] > before[thread] for thread in after) >= 3
torch.set_num_threads(1)
assert torch.equal(fast(x), on_three)

def woken_by(call):
    settled = None
    while settled != (settled := cpu_seconds() | {str(os.getpid()): float("inf")}):
        time.sleep(0.1)
    call()
    after = cpu_seconds()
    return sum(after[thread] > settled[thread] for thread in settled)

torch.set_num_threads(48)
small = torch.compile(layer, backend="pengdnn", dynamic=False)
small(x)
assert woken_by(lambda: small(x[:1])) == 0
assert woken_by(lambda: small(x)) >= 47
"""


def test_the_entry_point_runs_on_pytorchs_threads_alone_and_wakes_them_only_for_much_work(
    monkeypatch,
):
    monkeypatch.setenv("PENGDNN_VERBOSE", "1")
    monkeypatch.setenv("OMP_WAIT_POLICY", "passive")  # So that only a thread with work takes time.
    result = subprocess.run([sys.executable, "-c", _ON_THREADS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("with 3 threads at hand") == 6
    assert result.stderr.count("with 1 threads at hand") == 1
    assert result.stderr.count("with 48 threads at hand") == 3
    assert result.stderr.count("prepared") == 1
