import warnings

import pytest
import torch
from torch import nn

from pengdnn import PengDNNError
from pengdnn.bridges.torch.capture.backend import warn_of_gradients
from pengdnn.torch import optimize
from support.pytorch import Ranker, assert_like_eager

pytestmark = pytest.mark.filterwarnings("error:pengdnn")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, option=None):
        return self.function(x, option)


@pytest.fixture(scope="module")
def ranker():
    torch.manual_seed(0)
    model = Ranker()
    return optimize(model, (Ranker.request(4),)), model


def test_no_batch_compiles_anything(ranker, log):
    for batch in 1, 2, 7, 300:
        assert_like_eager(*ranker, Ranker.request(batch))
    assert log.programs == 0


def test_resampling_is_one_op_for_any_size(log):
    def doubled(x, _):
        modes = "nearest", "bilinear"
        return [nn.functional.interpolate(x, scale_factor=2, mode=mode) for mode in modes]

    model = Function(doubled)
    fast = optimize(model, (torch.randn(2, 3, 4, 5),))
    assert_like_eager(fast, model, torch.randn(3, 3, 4, 5))
    assert not log.left_to_pytorch


def test_resampling_by_a_fraction_stays_with_pytorch(log):
    model = Function(lambda x, _: nn.functional.interpolate(x.relu() * 2, scale_factor=1.5))
    assert_like_eager(optimize(model, (torch.randn(2, 3, 4, 5),)), model, torch.randn(3, 3, 4, 5))
    assert list(log.left_to_pytorch) == ["upsample_nearest2d.vec"]


def test_strided_inputs_keywords_and_modes(ranker):
    fast, model = ranker
    request = {"item": torch.randint(50, (5, 3))[:, 1], "dense": torch.randn(4, 5).T}
    assert_like_eager(fast, model, request)
    assert_like_eager(lambda request: fast(features=request), model, request)
    for mode in torch.inference_mode, torch.enable_grad:
        with mode():
            assert_like_eager(fast, model, request)
            assert not fast(request).requires_grad


def test_a_bad_id_raises_index_error(ranker):
    with pytest.raises(IndexError, match=r"embedding 'items': indices\[0\] = 50"):
        ranker[0](Ranker.request(1) | {"item": torch.tensor([50])})


def test_pytorch_runs_calls_that_do_not_fit(ranker):
    fast, model = ranker
    request = Ranker.request(3)
    misfits = [
        Ranker.request(0),
        request | {"item": request["item"].int()},
        request | {"unread": torch.ones(3)},
        dict(reversed(request.items())),
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for misfit in misfits:
            torch.testing.assert_close(fast(misfit), model(misfit))
        with torch.autocast("cpu"):
            torch.testing.assert_close(fast(request), model(request))
        with pytest.raises(RuntimeError, match="must match"):
            fast(request | {"dense": torch.ones(2, 4)})
    assert sum("PyTorch runs a call" in str(warning.message) for warning in caught) == 1


def test_an_input_that_needs_gradients_gets_them(ranker):
    request = Ranker.request(3)
    dense = request["dense"].requires_grad_()
    warn_of_gradients.cache_clear()
    with torch.enable_grad(), pytest.warns(match="no gradients"):
        torch.testing.assert_close(*(torch.autograd.grad(m(request).sum(), dense) for m in ranker))


def test_dense_weights_are_a_snapshot_and_tables_are_shared():
    with torch.inference_mode():
        model, request = Ranker(), Ranker.request(1)
        fast = optimize(model, (request,), dynamic_axes=())
        model.items.weight.mul_(2)
        expected = model(request)
        model.tower[0].weight.mul_(2)
        assert_like_eager(fast, lambda _: expected, request)


def test_code_that_branches_on_sizes_or_constants():
    def function(x, scale):
        y = (x * scale).squeeze() if len(x) < 10 else x + 1
        return {"y": y, "rows": len(y), "nothing": None} if x.shape[0] > 1 else y

    module = Function(function)
    fast = optimize(module, (torch.ones(1, 3), 2), dynamic_axes=(0, 1))
    for shape in (1, 3), (1, 8):
        assert_like_eager(fast, module, torch.randn(shape), 2)
    with pytest.warns(match="PyTorch runs a call"):
        for shape, scale in ((4, 1), 2), ((10, 3), 2), ((5, 3), 2), ((1, 3), 3):
            x = torch.randn(shape)
            torch.testing.assert_close(fast(x, scale), module(x, scale))


def test_bags_with_offsets():
    bag = nn.EmbeddingBag(20, 8)
    fast = optimize(bag, (torch.randint(20, (9,)), torch.tensor([0, 2, 2])))
    for count, offsets in (30, [0, 5, 6, 29]), (4, [0]):
        assert_like_eager(fast, bag, torch.randint(20, (count,)), torch.tensor(offsets))


def test_refusals():
    layer, x = nn.Linear(3, 3), torch.ones(2, 3)
    with pytest.raises(TypeError, match="must be a tuple"):
        optimize(layer, x)
    with pytest.raises(TypeError, match="Module"):
        optimize(torch.relu, (x,))
    with pytest.raises(TypeError, match="holds a set"):
        optimize(layer, ({x},))
    with pytest.raises(ValueError, match="negative"):
        optimize(layer, (x,), dynamic_axes=[-1])
    for module in nn.ReLU(inplace=True), nn.BatchNorm1d(3):
        with pytest.raises(PengDNNError, match="writes to its inputs or buffers"):
            optimize(module, (x,))
