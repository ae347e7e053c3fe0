"""Sequence and retrieval models: one program for every size, with nothing left to PyTorch."""

import math
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import pengdnn.torch
from pengdnn.bridges.torch.run import programs
from pengdnn.compiler import compile_graph
from pengdnn.ir.ops.sequences import Prefix
from pengdnn.native._runtime import completed_runs
from support.graphs import each_run
from support.pytorch import assert_like_eager, compiled

pytestmark = pytest.mark.filterwarnings("error:pengdnn")
SIZES = (5, 9), (1, 9), (5, 1), (1, 1), (70, 37)


class Model(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function, self.parts = function, nn.ModuleDict(layers)
        self.eval()

    def forward(self, *arguments):
        return self.function(*arguments, **self.parts)


def assert_one_program(log, module, request, sizes=SIZES, axes=(0, 1), **tolerances):
    fast = pengdnn.torch.optimize(module, request(*sizes[0]), dynamic_axes=axes)
    for each in sizes:
        arguments, before = request(*each), completed_runs()
        actual = fast(*arguments)
        assert completed_runs() == before + 1
        options = {"rtol": 1e-4, "atol": 1e-5, "equal_nan": True} | tolerances
        torch.testing.assert_close(actual, module(*arguments), **options)
    assert (log.programs, log.left_to_pytorch) == (1, {})
    return fast


def padded(rows, length, least=1):
    lengths = torch.randint(least, length + 1, (rows,))
    return torch.randn(rows, length, 8), lengths


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.GRU(8, 20, batch_first=True),
        lambda: nn.LSTM(8, 6, 2, bidirectional=True),
        lambda: nn.RNN(8, 5, nonlinearity="relu", bias=False, batch_first=True),
    ],
)
def test_recurrent_layers(log, layer):
    module = Model(lambda x, rnn: rnn(x), rnn=layer())
    assert_one_program(log, module, lambda *sizes: padded(*sizes)[:1])
    torch.testing.assert_close(
        compiled(module)(x := padded(3, 6)[0]), module(x), rtol=1e-4, atol=1e-5
    )
    assert (log.programs, log.left_to_pytorch) == (2, {})


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_packed_sequences(log, kind):
    def function(x, lengths, rnn):
        steps, lasts = rnn(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return pad_packed_sequence(steps, True, total_length=x.shape[1])[0], lasts

    assert_one_program(log, Model(function, rnn=kind(8, 7, bidirectional=True)), padded)


@pytest.mark.parametrize("is_causal", [None, True])
def test_an_encoder_with_masks_read_at_its_last_position(log, is_causal):
    def function(x, lengths, encoder):
        rows, n, _ = x.shape
        later, padding = (
            torch.ones(n, n, dtype=torch.bool).triu(1),
            torch.arange(n) >= lengths[:, None],
        )
        return encoder(x, later, padding, is_causal)[torch.arange(rows), lengths - 1]

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module = Model(function, encoder=nn.TransformerEncoder(layer, 2))
    assert_one_program(log, module, padded)
    assert_like_eager(compiled(module), module, *padded(4, 11))


SPELLINGS = {
    "fused": lambda x, seen: F.scaled_dot_product_attention(*[x[:, None]] * 3, seen[:, None, None]),
    "-inf": lambda x, seen: (x @ x.mT).masked_fill(~seen[:, None], -math.inf).softmax(2) @ x,
    "-1e9": lambda x, seen: (x @ x.mT / 3 + (1 - seen[:, None].float()) * -1e9).softmax(2) @ x,
    "-1e4": lambda x, seen: torch.where(seen[:, None], x @ x.mT, -1e4).softmax(2) @ x,
    "pointwise": lambda x, seen: (F.silu(torch.einsum("bqd,bkd->bqk", x, x)) * seen[:, None]) @ x,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_masks_with_holes_and_rows_that_hide_every_key(log, spelling):
    def request(rows, length):
        x, lengths = padded(rows, length, least=0)
        seen = (torch.arange(length) < lengths[:, None]) & (torch.rand(rows, length) < 0.8)
        return x / 2, seen & (torch.arange(rows) != 2)[:, None]

    assert_one_program(log, Model(SPELLINGS[spelling]), request)


@pytest.mark.parametrize(("k", "largest"), [(1, True), (5, False), (100, True), (2999, True)])
def test_top_k_has_pytorchs_order_for_ties_and_nan(log, k, largest):
    def request(rows):
        x = torch.randn(rows, 8000).mul(3).round()
        return (x.masked_fill(torch.rand(x.shape) < 3e-4, math.nan),)

    module = Model(lambda x: tuple(x.topk(k, largest=largest)))
    assert_one_program(log, module, request, [(3,), (1,), (0,), (20,)], (0,), rtol=0, atol=0)


def jagged(rows, most):
    lengths = torch.randint(most + 1, (rows,))
    return torch.randint(6, (int(lengths.sum()),)), lengths


@pytest.mark.parametrize("example", [(4, 3), (1, 0)])
@pytest.mark.parametrize(
    ("mode", "padding"), [("sum", None), ("mean", 2), ("max", None), ("max", 0)]
)
def test_bags_of_any_size(log, mode, padding, example):
    def request(rows, most):
        ids, lengths = jagged(rows, most)
        return torch.randn(rows, 5), ids, F.pad(lengths.cumsum(0), (1, 0))

    bag = nn.EmbeddingBag(6, 5, mode=mode, padding_idx=padding, include_last_offset=True)
    module = Model(lambda x, ids, offsets, bag: x + bag(ids, offsets), bag=bag)
    assert_one_program(log, module, request, [example, (1, 1), (1, 0), (3, 0), (9, 7)], (0,))


def test_keyed_jagged_features_are_split_inside_the_program(log):
    def function(values, lengths, bag):
        lengths = lengths.view(3, -1)
        parts = zip(values.split(lengths.sum(1).tolist()), lengths, strict=True)
        return torch.cat([bag(ids, n.cumsum(0) - n) for ids, n in parts], 1)

    module, sizes = Model(function, bag=nn.EmbeddingBag(6, 4)), [(12, 3), (3, 1), (3, 0), (90, 5)]
    fast = assert_one_program(log, module, jagged, sizes, (0,))
    for lengths in [1, 1, 1], [5, -1, 0]:
        with pytest.raises((RuntimeError, ValueError), match="size"):
            fast(torch.zeros(4, dtype=torch.int64), torch.tensor(lengths))


def test_scatter_and_index_put(log):
    def function(x, ids):
        spread = x.new_zeros(x.shape[0], 9, 8)
        spread[torch.arange(x.shape[0]), ids[:, 0] - 9] = x
        sums = x.index_put((ids[:, 0] * 0,), x, accumulate=True)
        return spread, sums, x.scatter(1, ids, -1.0), x.scatter_add(1, ids, x)

    def request(rows):
        return torch.randn(rows, 8), torch.randint(8, (rows, 5))

    fast = assert_one_program(log, Model(function), request, [(4,), (1,), (30,)], (0,))
    with pytest.raises(IndexError):
        fast(torch.randn(2, 8), torch.tensor([[0, 1, 2, 3, 8]] * 2))


@pytest.mark.parametrize(
    "bucket",
    [
        lambda gaps: (gaps.log() / 0.301).long(),
        lambda gaps: (torch.log(gaps.float() / 8) / math.log(16) * 8).long(),
        lambda gaps: gaps.float().log2().floor(),
    ],
)
def test_buckets_of_a_logarithm_have_pytorchs_edges(log, bucket):
    def request(count):
        powers = 2 ** torch.arange(63)
        edges = torch.cat([powers, (torch.arange(140).double() * 0.301).exp().long()])
        return (
            torch.cat(
                [torch.arange(-3, count), (edges[:, None] + torch.arange(-40, 40)).flatten()]
            ),
        )

    assert_one_program(log, Model(bucket), request, [(9,), (3_000_000,)], (0,), rtol=0, atol=0)


def test_a_module_that_takes_another_path_for_one_row_gets_another_program(log):
    module = Model(lambda x: (x * 2).squeeze() if x.shape[1] > 1 else x + 1)
    fast = pengdnn.torch.optimize(module, (torch.randn(4, 6),), dynamic_axes=(0, 1))
    for shape in (3, 5), (1, 5), (3, 1), (1, 1):
        assert_like_eager(fast, module, torch.randn(shape))
    assert log.programs > 1


def test_explain_says_what_stays_and_why():
    explanation = pengdnn.torch.explain(Model(lambda x: x.relu().sort()[0]), (torch.randn(4, 6),))
    assert explanation.fused == [{"relu": 1}]
    assert "sort stays with PyTorch (1 nodes): there is no kernel" in str(explanation)


def test_a_branch_on_data_is_reported_by_both_entry_points():
    module, x = Model(lambda x: x.relu() if x.sum() > 0 else x.tanh()), torch.randn(4, 6)
    with pytest.raises(RuntimeError) as raised:
        pengdnn.torch.optimize(module, (x,))
    assert "torch.where" in raised.value.__notes__[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fast = torch.compile(module, backend="pengdnn")
        for each in x.abs(), -x.abs():
            assert_like_eager(fast, module, each)
    assert sum("runs part of this model eagerly" in str(each.message) for each in caught) == 1


def test_a_mask_as_transformers_spells_it_still_shows_the_padding(log, monkeypatch):
    def function(x, seen, layer):
        rows, places = torch.arange(x.shape[0]), torch.arange(x.shape[1]) + 0
        mask = (places[:, None] >= 0) & seen[rows[:, None, None, None], places[None, None, None]]
        return F.scaled_dot_product_attention(*[layer(x)[:, None]] * 3, mask)[:, 0, 0] * 2

    def request(rows, length):
        x, lengths = padded(rows, length)
        return x, torch.arange(length) < lengths[:, None]

    graphs = []
    monkeypatch.setattr(
        programs, "compile_graph", lambda *x: graphs.append(x[0]) or compile_graph(*x)
    )
    assert_one_program(log, Model(function, layer=nn.Linear(8, 16)), request)
    assert each_run(graphs[0], Prefix)
