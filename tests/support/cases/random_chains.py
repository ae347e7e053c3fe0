"""Seeded chains of kernels on small, ragged shapes and in mixed types.

LLVM rewrites code most where sizes are known and vectors are partly used, and that is where it has
crashed or erred. The values are small integers until the last step, so the oracle is exact.
"""

import os
import random
from functools import partial

import numpy as np

from pengdnn.ir import Builder
from pengdnn.ir.ops.norms import layer_norm
from pengdnn.ir.ops.totals import running_total
from pengdnn.jit.dtypes import DType
from support.cases.case import F32, I32, I64, B, Case, T

SEEDS = range(*map(int, os.environ.get("CHAIN_SEEDS", "0:12").split(":")))
SIZES = (1, 2, 2, 2, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 18, 20, 24, 32, 33, 34, 66, 97)
WEIGHT_TYPES = (F32, F32, F32, DType.BF16, DType.F16, DType.I8)
TYPES = (*WEIGHT_TYPES, F32, F32, I32, I64)
MOST_ELEMENTS = 20_000


class Chain:
    """Each step acts on `x` in the graph and on `a` in NumPy, or returns if they do not suit it."""

    def __init__(self, seed, build):
        self.rng, self.b, self.request, self.weights = random.Random(seed), build, [], []
        shape = [MOST_ELEMENTS]
        while np.prod(shape) > MOST_ELEMENTS // 4:
            shape = [self.size() for _ in range(self.rng.randint(2, 4))]
        sizes = [self.rng.choice([B, B, shape[0]]), self.rng.choice([T, *shape[1:2] * 4])]
        self.ids = self.input((self.size(),), self.rng.choice([I32, I64]), range(2))
        self.x, self.a = self.input(shape, self.rng.choice(TYPES), range(-9, 10), sizes + shape[2:])

        steps = [self.transpose] * 3 + [self.layer] * 2 + [self.convert] * 2
        steps += [self.square, self.reduce, self.accumulate, self.concat, self.flip, self.thin]
        steps += [self.look_up, self.combine, self.mask]
        for step in self.rng.choices(steps, k=self.rng.randint(1, 5)):
            if self.a.size < MOST_ELEMENTS and abs(self.a).max() < 300:
                step(self.rng.randrange(self.a.ndim))
        self.rng.choice([self.convert] * 3 + [self.softmax, self.norm, self.sigmoid])(-1)
        self.x = build.copy(self.x)

    def size(self):
        return self.rng.choice(SIZES)

    def input(self, shape, dtype, values, sizes=None, is_weight=False):
        array = np.random.default_rng(self.rng.getrandbits(32)).choice(values, shape)
        name = f"x{len(self.request) + len(self.weights)}"
        (self.weights if is_weight else self.request).append(array.astype(dtype.numpy))
        return self.b.input(name, dtype, tuple(sizes or shape), is_weight), array

    def as_f32(self):
        return self.b.cast(self.x, F32)

    def is_known(self, axis):
        return isinstance(self.x.shape[axis], int)

    def transpose(self, _):
        order = self.rng.sample(range(self.a.ndim), self.a.ndim)
        self.x, self.a = self.b.transpose(self.x, order), self.a.transpose(order)

    def convert(self, _):
        if abs(self.a).max() < 128:
            self.x = self.b.cast(self.x, self.rng.choice(TYPES))

    def layer(self, _):
        if not self.is_known(-1):
            return
        shape, dtype = (self.a.shape[-1], self.size()), self.rng.choice(WEIGHT_TYPES)
        order = self.rng.choice([1, -1])
        w, array = self.input(shape[::order], dtype, range(-1, 2), is_weight=True)
        w, array = (w, array) if order == 1 else (self.b.swap_last(w), array.T)
        x = self.x if self.x.dtype is dtype else self.as_f32()
        self.x, self.a = self.b.apply("relu", self.b.matmul(x, w)), np.maximum(self.a @ array, 0)

    def square(self, _):
        if self.a.size * self.a.shape[-2] < 50 * MOST_ELEMENTS:
            x = self.as_f32()
            self.x, self.a = self.b.matmul(x, self.b.swap_last(x)), self.a @ self.a.swapaxes(-1, -2)

    def wide(self):
        return self.x if self.x.dtype in (I32, I64) else self.as_f32()

    def reduce(self, axis):
        name = self.rng.choice(["sum", "max", "min"])
        self.x = self.b.reduce(name, self.wide(), axis)
        self.a = getattr(self.a, name)(axis, keepdims=True)

    def accumulate(self, axis):
        self.x, self.a = running_total(self.b, "add", self.wide(), axis), self.a.cumsum(axis)

    def concat(self, axis):
        self.x = self.b.concat([self.x, self.b.flip(self.x, 0), self.x], axis)
        self.a = np.concatenate([self.a, self.a[::-1], self.a], axis)

    def flip(self, axis):
        self.x, self.a = self.b.flip(self.x, axis), np.flip(self.a, axis)

    def thin(self, axis):
        if self.is_known(axis):
            kept = range(0, self.a.shape[axis], 2)
            self.x, self.a = self.b.slice(self.x, axis, 0, len(kept), 2), self.a.take(kept, axis)

    def look_up(self, axis):
        if self.a.shape[axis] > 1:
            self.x = self.b.gather(self.x, self.ids[0], axis)
            self.a = self.a.take(self.ids[1], axis)

    def operand(self, dtype, values):
        shape = [n if isinstance(n, int) and self.rng.random() < 0.7 else 1 for n in self.x.shape]
        return self.input(shape, dtype, values, is_weight=True)

    def combine(self, _):
        name, function = self.rng.choice([("sub", np.subtract), ("maximum", np.maximum)])
        x = self.wide()
        y, array = self.operand(x.dtype, range(-9, 10))
        self.x, self.a = self.b.apply(name, x, y), function(self.a, array)

    def mask(self, _):
        x, (flags, array) = self.wide(), self.operand(DType.BOOL, range(2))
        kept = self.b.apply("or", self.b.apply("less", x, 0), flags)
        self.x, self.a = (
            self.b.apply("select", kept, x, 3),
            np.where((self.a < 0) | array, self.a, 3),
        )

    def scaled(self):
        scale = 2.0 ** -int(abs(self.a).max() // 4).bit_length()
        return self.b.apply("mul", self.as_f32(), scale), self.a * scale

    def softmax(self, _):
        (x, a), axis = self.scaled(), self.rng.randrange(self.a.ndim)
        self.x, self.a = self.b.softmax(x, axis), np.exp(a) / np.exp(a).sum(axis, keepdims=True)

    def norm(self, _):
        x, a = self.scaled()
        self.x = layer_norm(self.b, x, None, None, 1.0)
        self.a = (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1)

    def sigmoid(self, _):
        x, a = self.scaled()
        self.x, self.a = self.b.apply("sigmoid", x), 1 / (1 + np.exp(-a))


def chain_case(seed):
    chain = Chain(seed, Builder())
    requests, weights = [tuple(chain.request)], tuple(chain.weights)
    return Case(lambda b: [Chain(seed, b).x], lambda *_: [chain.a], requests, weights)


CASES = {f"random chain {seed}": partial(chain_case, seed) for seed in SEEDS}
