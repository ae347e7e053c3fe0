"""The graphs' operations in PyTorch."""

import operator

import torch

from support.sensitive.requests import WEIGHTS

_FUNCTIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    **{
        name: getattr(torch.nn.functional, name)
        for name in ("softplus", "elu", "gelu", "silu", "hardswish", "leaky_relu")
    },
    "div": operator.truediv,
    "floor_mod": operator.mod,
    "equal": operator.eq,
    "softmax": lambda x: x.softmax(1),
    "cube": lambda x: x**3,
    "maximum": lambda *pair: _limited(torch.clamp_min, *pair),
    "minimum": lambda *pair: _limited(torch.clamp_max, *pair),
    "through_bfloat16": lambda x: (x.bfloat16() * 0.3 - 1.7).float(),
    "through_float16": lambda x: (0.2 - x.half() / 7).float(),
}


def _limited(clamp, a, b):
    return clamp(a, b) if isinstance(a, torch.Tensor) else clamp(b, a)


class PyTorch(torch.nn.Module):
    MORE_FUNCTIONS = (
        *("gelu", "silu", "hardswish", "leaky_relu", "softmax", "cube", "log2", "log10", "rsqrt"),
        *("through_bfloat16", "through_float16"),
    )

    def __init__(self):
        super().__init__()
        for name, array in WEIGHTS.items():
            self.register_buffer(name, torch.from_numpy(array))
        self.matmul, self.select = torch.matmul, torch.where

    def before_a_step(self, is_exact):
        """The bridge finds that out."""

    def apply(self, name, *operands):
        return (_FUNCTIONS.get(name) or getattr(torch, name))(*operands)

    def weight(self, name):
        return getattr(self, name)

    constant = weight

    def number(self, number):
        return number

    def reduce(self, name, x):
        return getattr(x, {"max": "amax", "min": "amin"}.get(name, name))(1, keepdim=True)

    def to_float(self, x):
        return x.float()

    def to_integer(self, x):
        return x.long()

    def flip(self, x):
        return x.flip(1)

    def rotate(self, x):
        return torch.cat([x[:, 5:], x[:, :5]], 1)

    def concat(self, parts):
        return torch.cat(parts, 1)

    def look_up(self, table, ids):
        return torch.nn.functional.embedding(ids[:, 0], table)

    def rank(self, rng, x):
        match rng.randrange(4):
            case 0:
                return x.argmax(1)
            case 1:
                return x.topk(3).indices
            case 2:
                return x.max(1).indices
        return torch.bucketize(x, self.weight("row").sort().values)
