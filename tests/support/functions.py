"""The operators in float64, written from their definitions."""

import math

import numpy as np
from scipy.special import erf, erfc


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def softmax(x, axis=-1):
    exponentials = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return exponentials / exponentials.sum(axis, keepdims=True)


def log_softmax(x, axis=-1):
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def rms_norm(x, eps=1e-5, axis=-1):
    return x / np.sqrt((x * x).sum(axis, keepdims=True) / max(x.shape[axis], 1) + eps)


def layer_norm(x, eps=1e-5, axis=-1):
    return rms_norm(x - x.sum(axis, keepdims=True) / max(x.shape[axis], 1), eps, axis)


def group_norm(x, groups, eps=1e-5):
    """Channels first."""
    lines = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    return layer_norm(lines, eps).reshape(x.shape)


def embedding_bag(table, ids, offsets, mode="sum", weights=None):
    weights = np.ones(len(ids)) if weights is None else weights
    result = np.zeros((len(offsets) - 1, table.shape[1]))
    for bag, span in enumerate(map(slice, offsets, offsets[1:])):
        w = weights[span]
        if divisor := {"sum": 1, "mean": w.sum(), "sqrtn": math.sqrt(w @ w)}[mode]:
            result[bag] = w @ table[ids[span]] / divisor
    return result


def quantize_rows(table):
    """Any valid row-wise int8 table that is somewhat like this one."""
    trailer = np.stack([table.std(1) / 40 + 0.01, table.mean(1) - 3], 1).astype(np.float32)
    return np.hstack([(40 * table + 128).clip(0, 255).astype(np.uint8), trailer.view(np.uint8)])


def dequantize_rows(table):
    scale, least = table[:, -8:].copy().view(np.float32).astype(float).T
    return table[:, :-8] * scale[:, None] + least[:, None]


# Add a new activation at the end. The tests of every target and of the arrays then take it up.
UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "erf": erf,
    "erfc": erfc,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "softplus": lambda x: np.logaddexp(0, x),
    "gelu": lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "hardsigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
    "expm1": np.expm1,
    "sign": np.sign,
    "sin": np.sin,
    "cos": np.cos,
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "prelu": lambda x, slope: np.where(x < 0, x * slope, x),
}
COMPARISONS = {
    name: getattr(np, name)
    for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
}


def ulps(actual, exact):
    """The error in units of the last place of a float32."""
    return np.abs(actual - exact) / 2.0 ** (np.frexp(exact)[1] - 24)


def worst_ulps(name, x, actual):
    """Wherever x and the exact result are normal float32, and so is the gate of x * gate(x)."""
    limits = np.finfo(np.float32)
    with np.errstate(all="ignore"):
        exact = UNARY[name](x.astype(float))
        normal = (np.minimum(abs(x), abs(exact)) > limits.tiny) & (abs(exact) < limits.max)
        if name in ("gelu", "gelu_tanh", "silu", "mish"):
            normal &= exact / x > 2 * limits.tiny
    return ulps(actual[normal], exact[normal]).max(initial=0)
