"""What the C library should give, in float64."""

import itertools
import math

import numpy as np

_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


UNARY = {
    "RELU": lambda x, a, b: np.maximum(x, 0),
    "LEAKY_RELU": lambda x, a, b: np.where(x < 0, a * x, x),
    "ELU": lambda x, a, b: np.where(x < 0, a * np.expm1(x), x),
    "SIGMOID": lambda x, a, b: _sigmoid(x),
    "TANH": lambda x, a, b: np.tanh(x),
    "GELU": lambda x, a, b: x * (1 + _erf(x / 2**0.5)) / 2,
    "GELU_TANH": lambda x, a, b: x * _sigmoid((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
    "SWISH": lambda x, a, b: x * _sigmoid(a * x),
    "SOFTPLUS": lambda x, a, b: np.logaddexp(0, a * x) / a,
    "MISH": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "HARD_SIGMOID": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "HARD_SWISH": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "EXP": lambda x, a, b: np.exp(x),
    "LOG": lambda x, a, b: np.log(x),
    "SQRT": lambda x, a, b: np.sqrt(x),
    "SQUARE": lambda x, a, b: x * x,
    "ABS": lambda x, a, b: abs(x),
    "ROUND": lambda x, a, b: np.rint(x),
    "LINEAR": lambda x, a, b: a * x + b,
    "CLIP": lambda x, a, b: np.clip(x, a, b),
    "POW": lambda x, a, b: a * x**b,
}
BINARY = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "PRELU": lambda x, y: np.where(x < 0, x * y, x),
    "ADD_SCALED": lambda x, y, a=0: x + a * y,
    **{
        name: lambda x, y, name=name: 1.0 * getattr(np, name.lower())(x, y)
        for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    },
    "IF": lambda x, y: np.where(y != 0, x, -0.0),
    "UNLESS": lambda x, y: np.where(y == 0, x, -0.0),
}


def finished(x, post_ops, out):
    """x after the post-ops, rounded to the type of `out`, whose present values a SUM adds."""
    with np.errstate(all="ignore"):
        for name, *rest in post_ops:
            if name in BINARY:
                x = BINARY[name](x, rest[0].astype(float), *rest[1:])
            elif name == "SUM":
                x = x + rest[0] * out.astype(float)
            else:
                x = UNARY[name](x, *(*rest, 0, 0)[:2])
        if out.dtype.kind in "iu":
            x = np.clip(np.rint(x), np.iinfo(out.dtype).min, np.iinfo(out.dtype).max)
        return x.astype(out.dtype)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def layer_norm(x, epsilon):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)


def convolution(x, weights, groups, strides, dilations, padding, space):
    room = [(0, 0), (0, 0), *((before, 16) for before in padding)]
    x = np.pad(x.astype(float), room)
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    weights = weights.astype(float).reshape(groups, -1, *weights.shape[1:])
    total = 0
    for tap in itertools.product(*map(range, weights.shape[3:])):
        axes = zip(tap, dilations, strides, space, strict=True)
        seen = x[(..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in axes))]
        total = total + np.einsum("ngc...,goc->ngo...", seen, weights[(..., *tap)])
    return total.reshape(len(x), -1, *space)


def deconvolution(x, weights, groups, strides, dilations, padding, space):
    reach = [n * s + 16 for n, s in zip(x.shape[2:], strides, strict=True)]
    x = x.astype(float).reshape(len(x), groups, -1, *x.shape[2:])
    weights = weights.astype(float).reshape(groups, -1, *weights.shape[1:])
    y = np.zeros((*x.shape[:2], weights.shape[1], *reach))
    for tap in itertools.product(*map(range, weights.shape[3:])):
        axes = zip(tap, dilations, strides, x.shape[3:], strict=True)
        reached = (slice(t * d, t * d + n * s, s) for t, d, s, n in axes)
        y[..., *reached] += np.einsum("ngc...,goc->ngo...", x, weights[..., *tap])
    kept = (slice(before, before + n) for before, n in zip(padding, space, strict=True))
    return y[..., *kept].reshape(len(x), -1, *space)


def recurrence(kind, gates, state, weights, activation, more):
    """The state after each step. `more` has the cell's tensors by name."""
    states, width = [], gates.shape[-1]
    for step, given in enumerate(gates.astype(float)):
        h = state[:, : weights.shape[1]]
        own = np.einsum("ns,gsw->gnw", h, weights.astype(float))
        total = given.swapaxes(0, 1) + own
        if kind == "PLAIN":
            state = UNARY[activation](total[0], 0.25, 0)
        elif kind == "LSTM":
            c, peepholes = state[:, -width:], more.get("peepholes", np.zeros((3, width)))
            entering, keeping = (_sigmoid(total[i] + peepholes[i] * c) for i in range(2))
            c = keeping * c + entering * np.tanh(total[2])
            h = _sigmoid(total[3] + peepholes[2] * c) * np.tanh(c)
            state = np.hstack([h @ more.get("projection", np.eye(width)), c])
        else:
            update, reset = _sigmoid(total[:2])
            last = (
                (reset * h) @ weights[2]
                if kind == "GRU"
                else reset * (own[2] + more.get("bias", 0))
            )
            update = update * (1 - more["attention"][step, :, None] if "attention" in more else 1)
            state = update * h + (1 - update) * np.tanh(given[:, 2] + last)
        states.append(state)
    return np.array(states)
