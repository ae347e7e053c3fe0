"""The programs for pooling, depthwise convolution and resampling, of f32 with its channels last."""

from functools import partial

from pengdnn.clib.operators import DIRECT, F32, Operator, Programs
from pengdnn.ir import Graph
from pengdnn.ir.ops.convolution import DepthwiseConvolution
from pengdnn.ir.ops.pooling import Kind, Pool
from pengdnn.ir.ops.resampling import Linear, Nearest
from pengdnn.jit.size import product, symbol
from pengdnn.targets import Target

_WINDOWS = (1, 2, 2), (1, 3, 3), (None, None, None)
"""The taps that have a form, whose loops are unrolled."""


def programs(target: Target) -> Programs:
    kinds: tuple[Kind, ...] = "max", "average", "average_with_padding"
    for kind in kinds:
        yield f"pool.{kind}", [partial(_pool, kind, taps) for taps in _WINDOWS], target
    windows = ((1, 3, 3), 1), ((1, 3, 3), 2), ((None, None, None), None)
    yield "depthwise", [partial(_depthwise, *window) for window in windows], target
    for rank in 1, 2, 3:
        yield f"resample.nearest.{rank}", [partial(_resample, Nearest, rank)], target
        yield f"resample.linear.{rank}", [partial(_resample, Linear, rank)], target


def _pool(kind: Kind, taps: tuple[int | None, ...]) -> Graph:
    build = Operator(DIRECT)
    x = build.image("x", F32)
    return build.finished(build.make(Pool(*build.window(taps), x.shape[-1], False, kind), x))


def _depthwise(taps: tuple[int | None, ...], step: int | None) -> Graph:
    build = Operator(DIRECT)
    x, (window, space) = build.image("x", F32), build.window(taps, step)
    channels = x.shape[-1]
    w = build.input("w", F32, (product(slide.taps for slide in window), channels))
    sums = build.make(DepthwiseConvolution(window, space, channels, False), x, w)
    shifts = build.input("shifts", F32, (channels,))
    return build.finished(build.floored(build.apply("add", sums, shifts)))


def _resample(op: type[Nearest], rank: int) -> Graph:
    build, space = Operator(DIRECT), tuple(symbol(f"outputs.{axis}") for axis in range(rank))
    x = build.image("x", F32, rank)
    positions = (build.input(f"positions.{a}", F32, (size,)) for a, size in enumerate(space))
    return build.finished(build.make(op((), space, x.shape[-1], False), x, *positions))
