"""Layers after a ReLU, on inputs from all zeros to none, so that both of their paths run."""

from functools import partial

import numpy as np

from pengdnn.jit.dtypes import DType
from support.arrays import floats
from support.cases.case import F32, B, Case, weight_inputs


def rectified(k, n, dtype=F32):
    weights = (floats(k, n) / np.float32(k**0.5)).astype(dtype.numpy), floats(n)

    def build(b):
        x, (w, bias) = b.input("x", F32, (B, k)), weight_inputs(b, *weights)
        return [b.apply("tanh", b.apply("add", b.matmul(b.apply("relu", x), w), bias))]

    requests = [(floats(m, k) + shift,) for m in (1, 7) for shift in (-9, -1, 0, 9)]
    mixed = floats(130, k) + np.where(np.arange(130) < 100, -1, 9).astype(np.float32)[:, None]
    mixed[3, -1], mixed[5, 0] = np.nan, np.inf
    return Case(
        build,
        lambda x, w, bias: [np.tanh(np.maximum(x, 0) @ w.astype(float) + bias)],
        [*requests, (mixed,)],
        weights,
        1e-4,
    )


CASES = {f"rectified {k}x{n}": partial(rectified, k, n) for k, n in ((64, 128), (203, 275))}
CASES["rectified, on f16 weights"] = partial(rectified, 203, 275, DType.F16)
CASES["rectified, on a long K of bf16"] = partial(rectified, 2101, 130, DType.BF16)
