"""Packed weights follow every write that can be seen, and are packed no more often than that."""

import gc
import weakref

import pytest
import torch
from torch import nn
from torch.optim.sgd import sgd

from pengdnn.bridges.torch.run import states
from pengdnn.native._runtime import completed_packs
from pengdnn.torch import optimize
from support.pytorch import assert_like_eager, compiled

WIDTH = 64
ROWS = slice(5, 8)
"""Between the samples of a weight's fingerprint."""


class ThroughData(torch.optim.Optimizer):
    def __init__(self, weights, lr):
        super().__init__(weights, {"lr": lr})

    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.data.sub_(weight.grad, alpha=self.defaults["lr"])


class TiedHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(WIDTH, WIDTH)

    def forward(self, ids):
        return self.table(ids).tanh() @ self.table.weight.T


def with_gradient(weight):
    weight.grad = torch.zeros_like(weight)
    weight.grad.view(-1, WIDTH)[ROWS] = 1
    return weight


def stepped(kind, **options):
    return lambda weight: kind([weight], lr=0.5, **options).step()


def compiled_step(kind, **options):
    return lambda w: torch.compile(kind([w], lr=0.5, **options).step, backend="aot_eager")()


def fused_sgd(weight, gradient):
    options = {"weight_decay": 0, "momentum": 0, "dampening": 0, "lr": 0.5}
    flags = dict.fromkeys(["nesterov", "maximize", "is_first_step"], False)
    torch._fused_sgd_([weight], [gradient], [], **options, **flags)


def fused_adam(weight):
    state = [torch.zeros_like(weight)], [torch.zeros_like(weight)], [], [torch.ones(())]
    options = {"lr": torch.tensor(0.5), "beta1": 0.9, "beta2": 0.9, "weight_decay": 0, "eps": 1e-8}
    with torch.inference_mode():
        torch._fused_adam_(
            [weight], [weight.grad], *state, **options, amsgrad=False, maximize=False
        )


def functional_sgd(weight):
    options = {"weight_decay": 0, "momentum": 0, "dampening": 0, "nesterov": False}
    sgd([weight], [weight.grad], [None], fused=True, lr=0.5, maximize=False, **options)


STEPS = {
    "fused SGD": stepped(torch.optim.SGD, fused=True),
    "fused Adam": stepped(torch.optim.Adam, fused=True),
    "fused AdamW": stepped(torch.optim.AdamW, fused=True, weight_decay=0),
    "fused Adagrad": stepped(torch.optim.Adagrad, fused=True),
    "foreach Adam": stepped(torch.optim.Adam, foreach=True),
    "hand-written": stepped(ThroughData),
    "compiled": compiled_step(torch.optim.SGD, fused=True),
    "compiled, hand-written": compiled_step(ThroughData),
    "functional": functional_sgd,
    "the op": lambda weight: fused_sgd(weight, weight.grad),
    "the op on .data": lambda weight: fused_sgd(weight.data, weight.grad),
    "the op in inference mode": fused_adam,
}


def packs_of(fast, eager, x):
    before = completed_packs()
    assert_like_eager(fast, eager, x, atol=1e-4)
    return completed_packs() - before


def layers(count):
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(count)))


@pytest.mark.parametrize("wrap", [lambda m, _: compiled(m), optimize], ids=["compile", "optimize"])
def test_a_step_on_a_few_rows_is_seen(wrap):
    model, ids = TiedHead(), torch.arange(4)
    fast, weight = wrap(model, (ids,)), with_gradient(model.table.weight)
    assert packs_of(fast, model, ids) == 1
    for name, step in STEPS.items():
        before = model(ids)
        step(weight)
        assert (model(ids) - before).abs().max() > 0.1, name
        assert [packs_of(fast, model, ids) for _ in range(2)] == [1, 0], name


def test_a_step_leaves_other_weights_packed_and_versions_alone():
    model, x = layers(3), torch.randn(4, WIDTH)
    fast, weight = compiled(model), with_gradient(model[1].weight)
    assert packs_of(fast, model, x) == 3
    version = weight._version
    STEPS["fused SGD"](weight)
    assert (packs_of(fast, model, x), weight._version) == (1, version)


@pytest.mark.parametrize("shares_counter", [True, False])
def test_views_of_one_flat_buffer(shares_counter):
    model, x = layers(3), torch.randn(4, WIDTH)
    flat = nn.Parameter(torch.randn(3 * WIDTH * WIDTH) / 8)
    for layer, part in zip(model, flat.view(3, WIDTH, WIDTH), strict=True):
        if shares_counter:
            layer.weight = nn.Parameter(part)
        else:
            layer.weight.data = part
    fast = compiled(model)
    assert [packs_of(fast, model, x) for _ in range(3)] == [3, 0, 0]
    for name in "fused SGD", "foreach Adam", "the op":
        STEPS[name](with_gradient(flat))
        assert [packs_of(fast, model, x) for _ in range(2)] == [3, 0]
    model[1].weight[ROWS] += 1
    assert [packs_of(fast, model, x) for _ in range(2)] == [3 if shares_counter else 1, 0]


@pytest.mark.parametrize("transposed", [False, True])
def test_weights_tied_through_data(transposed):
    model, x = layers(2), torch.randn(4, WIDTH)
    model[1].weight.data = model[0].weight.data.T if transposed else model[0].weight.data
    fast, copies = compiled(model), 1 + transposed
    assert [packs_of(fast, model, x) for _ in range(3)] == [copies, 0, 0]
    for layer in model:
        layer.weight[ROWS, ROWS] += 1
        assert [packs_of(fast, model, x) for _ in range(2)] == [copies, 0]


def test_a_layer_tied_through_data_to_a_table():
    model, ids = nn.Sequential(nn.Embedding(WIDTH, WIDTH), nn.Tanh(), *layers(1)), torch.arange(4)
    model[2].weight.data = model[0].weight.data
    fast = compiled(model)
    assert [packs_of(fast, model, ids) for _ in range(2)] == [1, 0]
    model[0].weight[ROWS] += 1
    assert [packs_of(fast, model, ids) for _ in range(2)] == [1, 0]


def test_models_that_share_a_graph_and_their_memory_take_turns(monkeypatch):
    first, second, x = layers(1), layers(1), torch.randn(4, WIDTH)
    second[0].weight.data = first[0].weight.data
    call = compiled(lambda model: model(x))

    def packs_in_turn():
        return [packs_of(call, lambda model: model(x), model) for model in (second, first)]

    packs_in_turn()
    assert packs_in_turn() == [0, 0]
    first[0].weight[ROWS] += 1
    assert packs_in_turn() == [1, 0]
    monkeypatch.delattr(states, "watch")  # An ordinary call never comes to Python.
    assert packs_in_turn() == [0, 0]


def test_following_a_weight_neither_keeps_it_nor_stops_a_swap():
    model, x = layers(1), torch.randn(4, WIDTH)
    fast = compiled(model)
    fast(x)
    memory = weakref.ref(model[0].weight.untyped_storage())
    torch.utils.swap_tensors(model[0].weight, nn.Parameter(torch.randn(WIDTH, WIDTH)))
    assert packs_of(fast, model, x) == 1
    gc.collect()
    assert memory() is None
