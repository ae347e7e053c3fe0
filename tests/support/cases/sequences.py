"""Attention, recurrent loops, skipped padding and top-k."""

import numpy as np

from pengdnn.ir.composites.attention import attention
from pengdnn.ir.composites.cells import Layer, recurrent
from pengdnn.ir.composites.indexing import gather_in_batch
from pengdnn.ir.ops.places import Put
from pengdnn.ir.ops.ranking import Order, top_k
from support.arrays import floats
from support.cases.case import F32, I64, B, Case, T, random_ids, weight_inputs


def attended(q, k, v, bias=0.0, is_causal=False):
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]) + bias
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    peaks = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(peaks == -np.inf, 0, peaks))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


def causal_attention_with_a_bias():
    def build(b):
        q, k = (b.input(name, F32, (B, 2, T, 5)) for name in "qk")
        v, bias = b.input("v", F32, (B, 2, T, 19)), b.input("bias", F32, (B, 1, 1, T))
        return [attention(b, q, k, v, bias=bias, is_causal=True)]

    def request(rows, length):
        bias = np.where(random_ids(3, rows, 1, 1, length), 0.25, -np.inf).astype(np.float32)
        q = floats(rows, 2, length, 5)
        return q, q[..., ::-1].copy(), floats(rows, 2, length, 19), bias

    sizes = (1, 1), (0, 4), (2, 0), (3, 7), (2, 33), (1, 150)
    return Case(build, lambda *x: [attended(*x, True)], [request(*each) for each in sizes])


def gru_with_lengths():
    weights = floats(27, 5) / 2, floats(27, 9) / 3

    def build(b):
        x, lengths = b.input("x", F32, (B, T, 5)), b.input("lengths", I64, (B,))
        first, layer = b.constant(0, F32, (B, 9)), Layer(*weight_inputs(b, *weights))
        (last,), steps = recurrent(b, "gru", x, [first], layer, lengths)
        return [last, steps]

    def oracle(x, lengths, w, u):
        h, steps = np.zeros((len(x), 9)), np.zeros((*x.shape[:2], 9))
        for t in range(x.shape[1]):
            a, own = x[:, t] @ w.T, h @ u.T
            reset, update = np.split(1 / (1 + np.exp(-a[:, :18] - own[:, :18])), 2, 1)
            new = update * h + (1 - update) * np.tanh(a[:, 18:] + reset * own[:, 18:])
            is_run = (t < lengths)[:, None]
            h, steps[:, t] = np.where(is_run, new, h), new * is_run
        return [h, steps]

    sizes = (1, 1), (0, 3), (2, 0), (5, 7), (70, 12)
    return Case(build, oracle, [(floats(n, t, 5), random_ids(t + 1, n)) for n, t in sizes], weights)


def last_position_of_causal_layers():
    weights = floats(16, 16) / 4, floats(16, 24)[:, :16].copy() / 4

    def build(b):
        x, last = b.input("x", F32, (B, T, 16)), b.input("last", I64, (B,))
        for w in weight_inputs(b, *weights):
            y = b.matmul(x, w)
            x = b.apply("add", x, attention(b, y, x, y, is_causal=True))
        return [gather_in_batch(b, x, last, 1)]

    def oracle(x, last, *weights):
        for w in weights:
            x = x + attended(x @ w, x, x @ w, is_causal=True)
        return [x[np.arange(len(x)), last]]

    requests = [(floats(n, t, 16), random_ids(t, n)) for n, t in ((1, 1), (0, 3), (9, 41))]
    return Case(build, oracle, requests, weights, 1e-4)


def best_of_a_product_without_the_seen():
    catalogue = np.round(floats(6, 2500) * 4)

    def build(b):
        x, seen = b.input("x", F32, (B, 6)), b.input("seen", I64, (B, 40))
        scores = b.matmul(x, *weight_inputs(b, catalogue))
        scores = b.make(Put(False, "seen"), scores, seen, b.constant(-np.inf, F32, (B, 40)))
        return top_k(b, scores, 30, Order(True, True))

    def oracle(x, seen, catalogue):
        scores = x @ catalogue
        np.put_along_axis(scores, seen, -np.inf, 1)
        order = np.argsort(-scores, 1, kind="stable")[:, :30]
        return [np.take_along_axis(scores, order, 1), order]

    requests = [(np.round(floats(n, 6) * 3), random_ids(2500, n, 40)) for n in (0, 1, 7, 100)]
    return Case(build, oracle, requests, (catalogue,))


CASES = {
    case.__name__: case
    for case in (
        causal_attention_with_a_bias,
        gru_with_lengths,
        last_position_of_causal_layers,
        best_of_a_product_without_the_seen,
    )
}
