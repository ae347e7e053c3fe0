"""Random operands for checks of the C library, and their comparison with an oracle."""

import ctypes

import numpy as np

from support.arrays import EDGES, assert_close, guarded
from support.clib import oracle
from support.clib.binding import TYPES

F32, BF16, F16, S32, S8, U8 = TYPES.values()
PRODUCTS = ((F32, F32), (F32, F32), (BF16, BF16), (F16, F16), (U8, S8), (S8, S8))
_UNUSED = 0x55


class Maker:
    """Arrays under random strides, against guard pages."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def array(self, shape, dtype=F32, order=None, limit=8):
        """`order` has the axes from the outermost in memory."""
        rank, rng = len(shape), self.rng
        if order is None:
            order = self.pick(*[range(rank)] * 3, rng.permutation(rank))
        pads = self.pick(*[[0] * rank] * 2, rng.integers(0, 3, rank))
        whole = np.empty([shape[axis] + pads[axis] for axis in order], dtype)
        whole.reshape(-1).view(np.uint8)[...] = _UNUSED
        whole = guarded(whole, self.pick(*EDGES)).transpose(np.argsort(order))
        array = whole[(*(slice(pad, None) for pad in pads), ...)]
        array[...] = rng.integers(0 if dtype is U8 else -limit, limit, shape)
        return array

    def operand(self, shape):
        kept = self.pick([-1], [-1], [], [0], [-2], range(len(shape)))
        shape = [n if {a, a - len(shape)} & {*kept} else 1 for a, n in enumerate(shape)]
        return self.array(shape, self.pick(F32, F32, *TYPES.values()), limit=3)

    def post_ops(self, shape):
        """Chains that start like those that kernels take in, and go on at random."""
        start = self.pick([], ["ADD"], ["ADD", "RELU"], ["MUL", "MUL", "ADD", "RELU"], ["RELU"])
        more = ("ADD", "SUB", "MAX", "MIN", "SUM", "SUM", "LEAKY_RELU", "ABS")
        names = [*start, *(self.pick(*more) for _ in range(self.pick(0, 0, 1, 3)))]
        return [(name, self.operand(shape) if name in oracle.BINARY else 0.5) for name in names]

    def output(self, shape, **options):
        return self.array(shape, self.pick(F32, F32, F32, *TYPES.values()), **options)


def run_and_compare(operation, inputs, out, ideal, post_ops, tolerance=0):
    """Also checks the bytes between the output's elements."""
    wanted = oracle.finished(ideal, post_ops, out)
    reach = sum((n - 1) * stride for n, stride in zip(out.shape, out.strides, strict=True))
    span = (ctypes.c_uint8 * (reach + out.itemsize if out.size else 0)).from_address(
        out.ctypes.data
    )
    before, memory = out.copy(), np.array(span)
    operation.run(inputs, out)
    assert_close(out.astype(float), wanted.astype(float), tolerance)
    out[...] = before
    assert (np.array(span) == memory).all()
