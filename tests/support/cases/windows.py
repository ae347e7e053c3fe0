"""Convolution and pooling. The batch and the spatial sizes are symbols unless a case says not."""

from functools import partial
from math import prod

import numpy as np

from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.pooling import pool
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from support.arrays import floats
from support.cases.case import F32, WIDTHS, B, Case, K, N, weight_inputs
from support.windows import Geometry, convolve, first, last, outputs_first, pooled

SPACES = {
    1: [(2, 1), (1, 8), (0, 5), (3, 0), (1, 29), (2, 170)],
    2: [(1, 1, 1), (1, 7, 7), (0, 4, 4), (2, 0, 3), (3, 5, 2), (1, 13, 16)],
    3: [(1, 1, 2, 1), (2, 3, 4, 5), (1, 5, 3, 9)],
}


def image_input(b, rank, channels, dtype=F32):
    return b.input("x", dtype, (B, *(symbol(f"s{axis}") for axis in range(rank)), channels))


def filters(geometry, channels, outputs):
    depth = prod(geometry.taps) * channels
    return floats(*geometry.taps, channels, outputs) / np.float32(max(depth, 1) ** 0.5)


def layer(geometry, channels, outputs, groups=1, dtype=F32):
    rank = len(geometry.taps)
    weights = filters(geometry, channels // groups, outputs).astype(dtype.numpy), floats(outputs)

    def build(b):
        x, (w, bias) = image_input(b, rank, channels, dtype), weight_inputs(b, *weights)
        y = convolution(b, x, w, groups=groups, **geometry.options)
        return [b.apply("relu", b.apply("add", y, bias))]

    def oracle(x, w, bias):
        return [np.maximum(convolve(x, w, geometry, groups) + bias, 0)]

    requests = [(floats(*space, channels).astype(dtype.numpy),) for space in SPACES[rank]]
    return Case(build, oracle, requests, weights)


def changing_weights(depthwise):
    """The channels are symbols too, and the weights are packed on every run."""
    geometry = Geometry.of((2, 3), padding=1)

    def build(b):
        x = image_input(b, 2, K)
        w = b.input("w", F32, (*geometry.taps, *((1, K) if depthwise else (K, N))))
        return [convolution(b, x, w, groups=K if depthwise else 1, **geometry.options)]

    def request(c, o):
        return floats(2, 3, 9, c), filters(geometry, *((1, c) if depthwise else (c, o)))

    def oracle(x, w):
        return [convolve(x, w, geometry, x.shape[-1] if depthwise else 1)]

    sizes = [*zip(WIDTHS, WIDTHS[::-1], strict=True), (100, 70), *([] if depthwise else [(0, 3)])]
    return Case(build, oracle, [request(*size) for size in sizes])


def residual_block():
    """Channels first and known sizes, with operands for each channel, image, line and element."""
    wide, narrow = Geometry.of((3, 3), padding=1), Geometry.of((2, 2), stride=2)
    weights = outputs_first(filters(wide, 10, 10)), floats(10, 1, 1), floats(6, 1)

    def build(b):
        x, gate = b.input("x", F32, (B, 10, 6, 9)), b.input("gate", F32, (B, 10, 1, 1))
        w, bias, lines = weight_inputs(b, *weights)
        conv = partial(convolution, b, weights=w, channels_first=True, **wide.options)
        y = b.apply("mul", b.apply("tanh", b.apply("add", conv(x), bias)), gate)
        y = b.apply("add", b.apply("mul", conv(y), lines), x)
        y = pool(b, "max", y, narrow.taps, channels_first=True, **narrow.options)
        return [b.reshape(y, (B, 10 * 3 * 4))]

    def oracle(x, gate, w, bias, lines):
        def conv(x):
            return first(convolve(last(x), w.transpose(2, 3, 1, 0), wide))

        y = conv(np.tanh(conv(x) + bias) * gate) * lines + x
        return [first(pooled("max", last(y), narrow)).reshape(-1, 120)]

    requests = [(floats(n, 10, 6, 9), floats(n, 10, 1, 1)) for n in (0, 1, 5)]
    return Case(build, oracle, requests, weights)


def joined_branches():
    """Results go straight into a concat, and the input lies spread out in another."""
    geometry = Geometry.of((3,), padding="same")
    weights = (filters(geometry, 5, 3),)

    def build(b):
        x, (w,) = b.input("x", F32, (B, K, 5, 1)), weight_inputs(b, *weights)
        squares = b.apply("square", x)
        image = b.reshape(squares, x.shape[:-1])
        branches = [
            convolution(b, image, w, **geometry.options),
            pool(b, "average", image, geometry.taps, **geometry.options),
        ]
        return [b.concat(branches, 2), b.concat([squares, x], 3)]

    def oracle(x, w):
        image = x[..., 0] ** 2
        branches = convolve(image, w, geometry), pooled("average", image, geometry)
        return [np.concatenate(branches, 2), np.concatenate([x**2, x], 3)]

    return Case(build, oracle, [(floats(*space, 5, 1),) for space in SPACES[1]], weights)


def pooling(kind, geometry, dtype=F32):
    rank = len(geometry.taps)

    def build(b):
        x = image_input(b, rank, K, dtype)
        return [pool(b, kind, x, geometry.taps, round_up=geometry.round_up, **geometry.options)]

    def request(space, channels):
        x = floats(*space, channels) - 2
        x.reshape(-1)[5::97] = np.nan
        return (x.astype(dtype.numpy),)

    spaces = SPACES[rank] * len(WIDTHS)
    requests = list(map(request, spaces, WIDTHS[::-1]))
    return Case(build, lambda x: [pooled(kind, x, geometry)], requests)


_UNEVEN = Geometry.of((2, 3, 2), (1, 2, 1), (2, 1, 3), ((1, 2), (0, 1), (4, 0)))
_SAME = Geometry.of((3, 3), stride=2, padding="same")

CASES = {
    "convolution 3x3": partial(layer, Geometry.of((3, 3), padding=1), 19, 33),
    "convolution deep": partial(layer, Geometry.of((5,), padding=2), 301, 8),
    "convolution with a long sum": partial(layer, Geometry.of((5,), padding=2), 431, 3),
    "convolution grouped 3D": partial(layer, _UNEVEN, 9, 15, groups=3),
    "convolution bf16": partial(layer, _SAME, 3, 7, dtype=DType.BF16),
    "convolution changing weights": partial(changing_weights, False),
    "convolution residual block": residual_block,
    "convolution in branches": joined_branches,
    "depthwise 3x3": partial(layer, Geometry.of((3, 3), padding=1), 37, 37, groups=37),
    "depthwise multiplier": partial(layer, _UNEVEN, 5, 10, groups=5),
    "depthwise f16": partial(layer, _SAME, 9, 9, groups=9, dtype=DType.F16),
    "depthwise changing weights": partial(changing_weights, True),
    "pool max": partial(pooling, "max", _SAME),
    "pool average": partial(pooling, "average", Geometry.of((9,), 2, padding=4), DType.BF16),
    "pool average with padding": partial(
        pooling, "average_with_padding", Geometry.of((3, 2), 2, padding=(1, 0), round_up=True)
    ),
}
