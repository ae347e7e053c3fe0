"""The neutral graph as a host, and NumPy as its oracle: each function correctly rounded."""

import numpy as np

from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from support import functions
from support.sensitive.requests import WEIGHTS, WIDTH

_FUNCTIONS = functions.UNARY | functions.BINARY | functions.COMPARISONS | {"floor_mod": np.mod}


class _Shared:
    MORE_FUNCTIONS = ("gelu", "gelu_tanh", "silu", "mish")

    def constant(self, name):
        return self.weight(name)

    def rank(self, rng, x):
        return self.to_float(self.apply("equal", x, self.reduce(rng.choice(["max", "min"]), x)))


class Neutral(_Shared):
    def __init__(self):
        self.build, self._weights = Builder(), {}
        self.inputs = [self.build.input(name, DType.F32, (symbol("b"), WIDTH)) for name in "abn"]
        self.apply, self.matmul = self.build.apply, self.build.matmul

    @property
    def weights(self):
        return tuple(WEIGHTS[name] for name in self._weights)

    def before_a_step(self, is_exact):
        self.build.is_exact = is_exact

    def weight(self, name):
        if name not in self._weights:
            self._weights[name] = self.build.input(name, DType.F32, WEIGHTS[name].shape, True)
        return self._weights[name]

    def number(self, number):
        return self.build.constant(number)

    def reduce(self, name, x):
        return self.build.reduce(name, x, 1)

    def select(self, *operands):
        return self.apply("select", *operands)

    def to_float(self, x):
        return self.build.cast(x, DType.F32)

    def to_integer(self, x):
        return self.build.cast(x, DType.I32)

    def flip(self, x):
        return self.build.flip(x, 1)

    def rotate(self, x):
        return self.concat([self.build.slice(x, 1, 5, WIDTH - 5), self.build.slice(x, 1, 0, 5)])

    def concat(self, parts):
        return self.build.concat(parts, 1)

    def look_up(self, table, ids):
        return self.build.gather(table, self.build.reshape(ids, ids.shape[:1]))


class NumPy(_Shared):
    weight = staticmethod(WEIGHTS.__getitem__)
    number = to_float = staticmethod(np.float32)
    select, concat, flip = map(staticmethod, (np.where, np.hstack, np.fliplr))

    def before_a_step(self, is_exact):
        pass

    def apply(self, name, *operands):
        result = _FUNCTIONS[name](*map(np.float64, operands))
        return result if result.dtype == bool else _rounded(result)

    def matmul(self, a, b):
        return _rounded(np.einsum("ik,kj->ij", np.float64(a), b))

    def reduce(self, name, x):
        return _rounded(getattr(np.float64(x), name)(1, keepdims=True))

    def to_integer(self, x):
        return np.int32(np.clip(np.nan_to_num(np.float64(x)), -(2**31), 2**31 - 1))

    def rotate(self, x):
        return np.roll(x, -5, 1)

    def look_up(self, table, ids):
        return table[ids[:, 0]]


def _rounded(x):
    """Denormals count as zero."""
    x = np.float32(x)
    return np.where(abs(x) < np.finfo(np.float32).tiny, x * 0, x)
