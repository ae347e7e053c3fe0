"""Every translator against eager mode. A case holds many ops, as each compile has a fixed cost."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from support.pytorch import assert_like_eager, compiled, randomized


def floats(*shape):
    return torch.randn(shape)


def functions(x, slopes):
    plain = "neg abs sqrt rsqrt floor ceil round exp expm1 log log1p log2 log10 erf erfc relu"
    activations = F.silu, F.mish, F.hardsigmoid, F.hardswish, F.relu6, F.selu, F.elu, F.gelu
    results = [getattr(x, name)() for name in plain.split()] + [f(x) for f in activations]
    results += x.sigmoid(), x.tanh(), x.reciprocal(), x**2, x**3, x**0.5, x**-0.5, x**1.7
    results += F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.2), F.prelu(x, slopes)
    results += F.softplus(x), F.softplus(x, 2, 1), x.clamp(-1, 0.5), x.clamp(max=0), x.clamp_min(1)
    results += x.sin(), x.cos(), x.clamp_min(slopes), x.clamp_max(slopes), F.glu(x.repeat(2, 1), 0)
    special = x * 2e38
    results += special.nan_to_num(), special.nan_to_num(7, 0, -3)
    return torch.stack(results)


def arithmetic(x, y, n):
    return (
        torch.stack([x + n, x.sub(y, alpha=2), 1 - x, x * n, n / 4, x.maximum(y), x.minimum(y)]),
        torch.stack([x.addcmul(x, y, value=2), x.where(n > 0, 0.5), x.masked_fill(y < 0, -1e9)]),
        torch.stack([n % 3, n // 2, n.div(3, rounding_mode="floor"), n * 2**40, n.abs(), -n]),
        torch.stack([x > n, n >= 0.5, (n == 1) | ~(n != 2), (x <= y) & (n < 2), x.log().isnan()]),
        ((x * 9).long(), n.int() + 1, n.bool(), x.logical_and(n), (n * 100).to(torch.uint8)),
    )


def reductions(x):
    return (
        (x.sum(), x.sum((0, -1)), x.mean(1, keepdim=True), x.prod(2), (x > 0).sum(1)),
        (x.amax((1, 2)), x.min(1).values, x.max(), (x > 1).any(1), (x > -2).all()),
        (*torch.var_mean(x, 2), *torch.std_mean(x, 0), torch.var_mean(x + 1, 1)[1] * 2),
        (x.var(2), x.std((1, 2), correction=0), x.norm(1, 1), F.normalize(x, dim=2)),
        (x.softmax(1), x.log_softmax(-1), x.sum().softmax(-1), x.cumsum(1), (x > 0).cumprod(-1)),
        (x.logsumexp((0, 2)), x.relu().log().logsumexp(1), F.cosine_similarity(x, x[:, :1], -1)),
        (torch.ones_like(x).sum(1), (torch.full_like(x, 2) + 1).prod(2), torch.ones(3, 5).sum(0)),
    )


def movement(x):
    a, b = x.chunk(2, 2)
    views = x[1:, ::2, -3:], x[-1], x[:, -9:], x.permute(2, 0, 1), x.mT.reshape(len(x), -1), a * b
    views += x.split([1, 4], 1)[1], x.unbind(1)[2], x[:, :1].expand(-1, 7, -1), x.repeat(2, 1, 1, 3)
    views += x.flip(1), x.flip(0, -1)
    written = x + 1
    written[:, 1:3] *= 5
    views += written, F.pad(x, (2, 0, 1, 3), value=7), x.tril(1), x.triu(-2)
    made = x.new_full((6,), 3), torch.ones_like(x), torch.arange(2, 20, 3), torch.tensor([1.5] * 6)
    return [view + 1 for view in views], torch.cat([x * each for each in made])


def lookups(table, ids):
    return (
        (F.embedding(ids, table), table[ids - 5], table[:, ids], table[ids[:, :1], -ids]),
        (table.index_select(1, ids[0]), table[:1].expand(len(ids), -1).gather(1, ids)),
        (table.gather(1, ids), table.gather(0, ids), table[ids].gather(2, ids[..., None])),
        table[ids].gather(1, (ids[:, :2, None] % 3).expand(-1, -1, 9)),
        table.gather(0, ids[:, :1].expand(-1, 9)),
    )


def bags(table, ids, weights):
    offsets, flat = torch.tensor([0, 0, 2, 5]), ids.flatten()
    return (
        F.embedding_bag(ids, table, mode="mean"),
        F.embedding_bag(ids, table, mode="sum", per_sample_weights=weights),
        F.embedding_bag(flat, table, offsets),
        F.embedding_bag(flat[:5], table, offsets, mode="sum", include_last_offset=True),
    )


def products(x, w, v):
    return (
        (x @ w, x @ v, v @ v, x @ x.mT, torch.einsum("bij,bkj->bki", x, x)),
        torch.addmm(w[:5], x[0], w, beta=2, alpha=0.5),
        torch.addmm(w[0] * math.nan, x[0], w, beta=0),
        torch.baddbmm(x[..., :1], x, x.mT),
    )


def norms(x, scale, shift):
    return (
        F.layer_norm(x, [6], scale, shift),
        F.layer_norm(x, x.shape[1:]),
        F.rms_norm(x, [6], scale),
        F.group_norm(x.mT, 2, scale, shift),
        F.batch_norm(x.mT.contiguous(), shift, scale.abs(), scale, shift),
    )


def attention(q, k, is_seen):
    attend = F.scaled_dot_product_attention
    return (
        attend(q, k, k, scale=0.3),
        attend(q, k, k, is_causal=True),
        attend(q, k, k, is_seen),
        attend(q[:, 0], k[:, 0], k[:, 1], is_seen),
    )


def windows(x, w):
    return (
        F.conv2d(x, w, w[:, 0, 0, 0], stride=2, padding=(1, 0), groups=2).relu(),
        F.conv1d(x[:, :2, 0], w[:, :, 0], dilation=2),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x[0], 3, 2, 1, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (2, 3)),
        F.conv_transpose2d(x, w[:4], w[0, :, 0, 0].repeat(2), (2, 1), 1, (1, 0), groups=2),
        F.interpolate(x, scale_factor=3),
        F.interpolate(x, (5, 7), mode="bilinear"),
        F.interpolate(x[:, :, 0], 4, mode="linear", align_corners=True),
        F.channel_shuffle(x, 2),
    )


def halves(x, table, ids):
    return (
        (x * 0.3 + table[ids]).sigmoid(),
        x @ table.T,
        x.softmax(1),
        x.float().sum(1).half(),
        x > 0.5,
    )


CASES = {
    functions: lambda: (torch.cat([floats(3, 9) * 3, torch.full((1, 9), math.nan)]), floats(9)),
    arithmetic: lambda: (floats(5, 9), floats(9), torch.randint(-4, 5, (5, 9))),
    reductions: lambda: (floats(3, 5, 6),),
    movement: lambda: (floats(3, 5, 6),),
    lookups: lambda: (floats(7, 9), torch.randint(7, (4, 3))),
    bags: lambda: (floats(7, 9), torch.randint(7, (4, 3)), floats(4, 3)),
    products: lambda: (floats(3, 5, 6), floats(6, 7), floats(6)),
    norms: lambda: (floats(3, 5, 6), floats(6), floats(6)),
    attention: lambda: (floats(3, 2, 5, 8), floats(3, 2, 7, 8), torch.ones(5, 7).tril(-1).bool()),
    windows: lambda: (floats(3, 4, 8, 9), floats(6, 2, 3, 3)),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_ops_run_in_one_program(case, log):
    assert_like_eager(compiled(case), case, *CASES[case]())
    assert (log.programs, log.left_to_pytorch) == (1, {})


def test_halves_are_worked_on_as_floats(log):
    arguments = floats(4, 9).bfloat16(), floats(7, 9).bfloat16(), torch.randint(7, (4,))
    assert_like_eager(compiled(halves), halves, *arguments, rtol=2**-7)
    assert not log.left_to_pytorch


def test_an_encoder_layer_at_any_batch_and_length(log):
    layer = randomized(nn.TransformerEncoderLayer(16, 2, 16, batch_first=True))

    def encode(x, lengths):
        return layer(x, src_key_padding_mask=torch.arange(x.shape[1]) >= lengths[:, None])

    fast = compiled(encode, dynamic=True)
    for batch, length in (3, 5), (9, 20):
        lengths = torch.randint(1, length, (batch,))
        assert_like_eager(fast, encode, floats(batch, length, 16), lengths)
    assert (log.programs, log.left_to_pytorch) == (1, {})


def test_an_encoder_layer_that_norms_first(log):
    layer = nn.TransformerEncoderLayer(
        8, 2, 8, activation="gelu", batch_first=True, norm_first=True
    )
    is_masked = torch.ones(3, 3).triu(1).bool()
    assert_like_eager(compiled(randomized(layer)), layer, floats(2, 3, 8), is_masked)
    assert not log.left_to_pytorch


def test_a_convolution_block_keeps_its_memory_format(log):
    block = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
    block = randomized(block.append(nn.MaxPool2d(2))).to(memory_format=torch.channels_last)
    x = floats(2, 3, 10, 12).contiguous(memory_format=torch.channels_last)
    assert_like_eager(compiled(block), block, x)
    assert not log.left_to_pytorch


def test_resampling_picks_the_pixels_that_pytorch_does(log):
    def resized(x, like):
        return F.interpolate(x, like.shape), F.interpolate(x, like.shape, mode="bilinear")

    fast = compiled(resized, dynamic=True)
    for old, new in ((14, 26), (46, 22)), ((6, 30), (74, 58)), ((22, 10), (26, 82)):
        assert_like_eager(fast, resized, floats(2, 3, *old), floats(*new))
    assert not log.left_to_pytorch


def test_a_fractional_scale_stays_with_pytorch(log):
    def resized(x):
        return F.interpolate(x.relu() * 2, scale_factor=1.7)

    assert_like_eager(compiled(resized), resized, floats(2, 3, 5, 4))
    assert log.left_to_pytorch


def test_what_has_no_kernel_stays_with_its_reason(log):
    def mixed(x, n):
        y = (x * 2).logcumsumexp(1).relu()
        bag = F.embedding_bag(n, x, mode="max")
        pooled = F.max_pool2d(x[None], 2, return_indices=True)
        return (y.double() + 1).float() * 3, n.max(1), n // n, bag, x.round(decimals=1), pooled

    assert_like_eager(compiled(mixed), mixed, floats(4, 9), torch.randint(1, 4, (2, 3)))
    reasons = log.left_to_pytorch
    assert reasons["logcumsumexp"] == reasons["round.decimals"] == "there is no kernel for this op"
    assert reasons["add.Tensor"] == "no kernel takes torch.float64"
    assert reasons["max_pool2d_with_indices"] == "a result without a kernel is used"
    assert "divisor" in reasons["floor_divide"]
    assert not {"max.dim", "_embedding_bag_forward_only"} & set(reasons)


def test_other_devices_stay(log):
    y = compiled(lambda x: x.relu() + 1)(torch.empty(3, device="meta"))
    assert y.is_meta
    assert (log.programs, log.left_to_pytorch["relu"]) == (0, "it is on the device meta")
