"""Deconvolution, resampling, local response normalization and shuffles."""

from functools import partial

import numpy as np

from pengdnn.ir.composites.deconvolution import deconvolution
from pengdnn.ir.composites.movement import shuffled
from pengdnn.ir.ops.norms import local_response_norm
from pengdnn.ir.ops.resampling import resample
from support import windows
from support.arrays import floats
from support.cases.case import F32, WIDTHS, B, Case, K, N, weight_inputs
from support.cases.windows import filters, image_input


def deconvolving():
    """Along one axis the phases differ in their taps, and along the other some have none."""
    geometry = windows.Geometry.of((3, 2), stride=(2, 3), padding=((1, 0), 0))
    weights = filters(geometry, 5, 18), floats(10)

    def build(b):
        x, (w, bias) = image_input(b, 2, 18), weight_inputs(b, *weights)
        space = 2 * x.shape[1], 3 * x.shape[2] - 1
        options = {"strides": (2, 3), "dilations": (1, 1), "cropped": (1, 0), "groups": 2}
        return [b.apply("add", deconvolution(b, x, w, space, **options), bias)]

    def oracle(x, w, bias):
        return [windows.deconvolve(x, w, geometry, 2) + bias]

    return Case(
        build, oracle, [(floats(*s, 18),) for s in [(1, 1, 1), (0, 2, 2), (3, 5, 7)]], weights
    )


def resampling():
    """Where the grids' ratio is a power of two or odd, no rounding decides the nearest pixel."""

    def build(b):
        x = image_input(b, 2, K)
        space = 2 * x.shape[1], 3 * x.shape[2]
        linear = resample(b, x, space, is_linear=True)
        return [resample(b, x, space, is_linear=False), b.apply("relu", linear)]

    def oracle(x):
        space = 2 * x.shape[1], 3 * x.shape[2]
        return [
            windows.resampled(x, space, False),
            np.maximum(windows.resampled(x, space, True), 0),
        ]

    shapes = [(0, 2, 2, 3), (1, 1, 1, 1), *((2, 3, 4, width) for width in (*WIDTHS, 70))]
    return Case(build, oracle, [(floats(*shape),) for shape in shapes])


def normalising(axis, beta):
    def build(b):
        x = b.input("x", F32, (B, K, N))
        return [local_response_norm(b, x, axis, (2, 1), 0.3, beta, 1.5)]

    def oracle(x):
        return [windows.response_normalised(x, axis, 2, 1, 0.3, beta, 1.5)]

    shapes = [
        (0, 2, 2),
        (2, 0, 0),
        (2, 70, 70),
        *((3, *pair) for pair in zip(WIDTHS, WIDTHS[::-1], strict=True)),
    ]
    return Case(build, oracle, [(floats(*shape),) for shape in shapes])


def shuffling():
    def build(b):
        x = b.input("x", F32, (B, K, 24))
        x = b.reshape(x, (B, 24 * K))
        return [shuffled(b, x, 1, groups) for groups in (2, 3, 4, 8)]

    def oracle(x):
        return [windows.shuffled(x.reshape(3, x[0].size), 1, groups) for groups in (2, 3, 4, 8)]

    return Case(build, oracle, [(floats(3, width, 24),) for width in (0, 1, 2, 3, 5, 8, 11)])


CASES = {
    "deconvolution": deconvolving,
    "resampling": resampling,
    "response norm along": partial(normalising, 2, 0.75),
    "response norm across": partial(normalising, 1, 0.6),
    "shuffles": shuffling,
}
