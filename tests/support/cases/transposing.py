"""Elementwise work on transposed operands, which goes by squares."""

from functools import partial

from pengdnn.jit.dtypes import DType
from support.arrays import floats
from support.cases.case import F32, WIDTHS, B, Case, K, N


def transposed_copy(dtype):
    def build(b):
        return [b.cast(b.swap_last(b.input("x", dtype, (B, K, N))), F32)]

    sizes = [*zip(WIDTHS, WIDTHS[::-1], strict=True), (0, 3), (3, 0), (150, 19), (16, 16)]
    requests = [(floats(2, *size).astype(dtype.numpy),) for size in sizes]
    return Case(build, lambda x: [x.astype(float).swapaxes(1, 2)], requests, tolerance=0)


def mixed_orders():
    """Known sizes, and operands that are contiguous along each axis, or broadcast."""

    def build(b):
        x = b.transpose(b.input("x", F32, (B, 19, 3, 18)), (0, 3, 2, 1))
        y, z = b.swap_last(b.input("y", F32, (18, 19, 3))), b.input("z", F32, (18, 1, 1))
        return [b.apply("mul", b.apply("add", x, y), b.apply("add", z, b.iota(19, F32)))]

    def oracle(x, y, z):
        return [(x.transpose(0, 3, 2, 1) + y.swapaxes(1, 2)) * (z + range(19))]

    return Case(build, oracle, [(floats(2, 19, 3, 18), floats(18, 19, 3), floats(18, 1, 1))])


def slivers(dtype):
    """Squares cut down to one or two lanes, where LLVM rewrites the shuffles, and has erred."""
    shapes = (17, 18), (18, 17), (19, 2), (2, 20)

    def build(b):
        inputs = (b.input(f"x{i}", F32, (B, *shape)) for i, shape in enumerate(shapes))
        return [b.copy(b.cast(b.swap_last(x), dtype)) for x in inputs]

    def oracle(*inputs):
        return [x.swapaxes(1, 2).astype(dtype.numpy) for x in inputs]

    return Case(build, oracle, [tuple(floats(2, *shape) for shape in shapes)], tolerance=0)


CASES = {
    "transposed copy": partial(transposed_copy, F32),
    "transposed bf16": partial(transposed_copy, DType.BF16),
    "transposed slivers": partial(slivers, F32),
    "transposed slivers to f16": partial(slivers, DType.F16),
    "transposed among others": mixed_orders,
}
