"""Elementwise ops give what eager mode does at zeros, huge values, infinities and NaN."""

import pytest
import torch

from pengdnn.bridges.torch.translate.ops.arithmetic import ACTIVATIONS
from support.extremes import PAIRS, assert_alike
from support.pytorch import compiled

F = torch.nn.functional
UNARY = (
    *("neg", "abs", "sqrt", "rsqrt", "floor", "ceil", "round", "exp", "expm1", "log", "log1p"),
    *("log2", "log10", "erf", "erfc", "sin", "cos", "reciprocal", "nan_to_num"),
    *("gelu", "elu", "softplus", "leaky_relu"),
)
# PyTorch's hardswish multiplies by 6 before it divides, and so overflows where ours does not.
PLAIN_ACTIVATIONS = [op for op in ACTIVATIONS if op != "hardswish"]
FUNCTIONS = {
    **{n: lambda x, y, n=n: getattr(torch if hasattr(torch, n) else F, n)(x) for n in UNARY},
    **{op: lambda x, y, op=op: getattr(torch.ops.aten, op)(x) for op in PLAIN_ACTIVATIONS},
    **{name: getattr(torch, name) for name in ("maximum", "minimum", "div")},
    **{f"power {e}": lambda x, y, e=e: x**e for e in (2, 3, 0.5, -0.5, -1, -2, 1.5, 0)},
    "remainder": lambda x, y: x % 7,
    "softmax": lambda x, y: torch.stack([x, y], 1).softmax(1)[:, 0],
    "log_softmax": lambda x, y: torch.stack([x, y], 1).log_softmax(1)[:, 0],
    "logsumexp": lambda x, y: torch.stack([x, y], 1).logsumexp(1),
}


@pytest.mark.usefixtures("our_kernel_runs")
def test_agrees_with_eager(log):
    def every(x, y):
        return [function(x, y) for function in FUNCTIONS.values()]

    pair = tuple(map(torch.from_numpy, PAIRS))
    with torch.backends.mkldnn.flags(enabled=False):  # With AVX-512, oneDNN's GELU overflows.
        expected = every(*pair)
    assert_alike(FUNCTIONS, compiled(every)(*pair), expected)
    assert not log.left_to_pytorch
