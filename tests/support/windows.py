"""The operators on images by their definitions, in float64, with the channels last."""

from itertools import product
from typing import NamedTuple

import numpy as np


class Geometry(NamedTuple):
    taps: tuple
    strides: tuple
    dilations: tuple
    padding: object
    """Either "same" or a (before, after) pair for each axis."""
    round_up: bool = False

    @staticmethod
    def of(taps, stride=1, dilation=1, padding=0, round_up=False):
        def each(item):
            return item if isinstance(item, tuple) else (item,) * len(taps)

        if padding != "same":
            padding = tuple(p if isinstance(p, tuple) else (p, p) for p in each(padding))
        return Geometry(taps, each(stride), each(dilation), padding, round_up)

    @property
    def options(self):
        return {"strides": self.strides, "dilations": self.dilations, "padding": self.padding}

    def axis(self, axis, length):
        """Each output's positions in the input, as [outputs, taps], and where the padding ends."""
        taps, stride, dilation = self.taps[axis], self.strides[axis], self.dilations[axis]
        span = (taps - 1) * dilation + 1
        if self.padding == "same":
            count = len(range(0, length, stride))
            missing = max((count - 1) * stride + span - length, 0)
            starts = np.arange(count) * stride - missing // 2
            end = length + missing - missing // 2
        else:
            before, after = self.padding[axis]
            end = length + after
            starts = np.arange(-before, end - span + 1, stride)
            if self.round_up:
                starts = np.arange(-before, min(end - span + stride, length), stride)
        return starts[:, None] + np.arange(taps) * dilation, end

    def windows(self, x):
        """For each tap: its index, its inputs or 0, where they exist, and where they overhang."""
        axes = [self.axis(axis, length) for axis, length in enumerate(x.shape[1:-1])]
        padded = np.pad(x.astype(float), [(0, 0), *[(0, 1)] * len(axes), (0, 0)])
        for tap in product(*map(range, self.taps)):
            grid = np.ix_(*(positions[:, t] for (positions, _), t in zip(axes, tap, strict=True)))
            exists, overhangs, index = True, False, []
            for positions, length, (_, end) in zip(grid, x.shape[1:-1], axes, strict=True):
                inside = (positions >= 0) & (positions < length)
                exists, overhangs = exists & inside, overhangs | (positions >= end)
                index.append(np.where(inside, positions, length))
            yield tap, padded[:, *index], exists[..., None], overhangs[..., None]


def convolve(x, weights, geometry, groups=1):
    channels, outputs = weights.shape[-2:]
    total = 0
    for tap, inputs, _, _ in geometry.windows(x):
        grouped = inputs.reshape(*inputs.shape[:-1], groups, channels)
        filters = weights[tap].astype(float).reshape(channels, groups, outputs // max(groups, 1))
        total = total + np.einsum("...gc,cgo->...go", grouped, filters)
    return total.reshape(*total.shape[:-2], outputs)


def pooled(kind, x, geometry):
    _, inputs, exists, overhangs = map(np.array, zip(*geometry.windows(x), strict=True))
    if kind == "max":
        return np.where(exists[:, None], inputs, -np.inf).max(0)
    with np.errstate(invalid="ignore"):
        return inputs.sum(0) / (exists if kind == "average" else ~overhangs).sum(0)


def first(x):
    """From channels last to channels first."""
    return np.ascontiguousarray(np.moveaxis(x, -1, 1))


def last(x):
    return np.moveaxis(x, 1, -1)


def outputs_first(weights):
    """From TensorFlow's order to PyTorch's."""
    return np.ascontiguousarray(np.moveaxis(weights, (-1, -2), (0, 1)))


def deconvolve(x, weights, geometry, groups=1, extra=0):
    """Each input adds itself times each tap to an output. The weights are [*taps, outputs, C]."""
    *taps, width, channels = weights.shape
    axes = list(zip(x.shape[1:-1], taps, geometry.strides, geometry.dilations, strict=True))
    overlaps = [(t - 1) * d + 1 - s for _, t, s, d in axes]
    padding = geometry.padding
    if padding == "same":
        padding = [(max(n, 0) // 2, n - max(n, 0) // 2) for n in overlaps]
    y = np.zeros((len(x), *(n * s + t * d + extra + s for n, t, s, d in axes), groups, width))
    inputs = x.astype(float).reshape(*x.shape[:-1], groups, channels // groups)
    for tap in product(*map(range, taps)):
        filters = weights[tap].astype(float).reshape(width, groups, channels // groups)
        reached = (
            slice(t * d, t * d + n * s, s) for t, (n, _, s, d) in zip(tap, axes, strict=True)
        )
        y[:, *reached] += np.einsum("...gc,ogc->...go", inputs, filters)
    kept = [
        slice(before, max(n * s + overlap - after + extra, before))
        for (n, _, s, _), overlap, (before, after) in zip(axes, overlaps, padding, strict=True)
    ]
    y = y[:, *kept]
    return y.reshape(*y.shape[:-2], groups * width)


def resampled(x, space, is_linear, align="centres"):
    """In exact fractions, an axis at a time."""
    y = x.astype(float)
    for axis, new in enumerate(space, 1):
        old, outputs = y.shape[axis], np.arange(new)
        above, below = {
            "centres": ((2 * outputs + 1) * old - new * is_linear, 2 * new),
            "corners": (2 * outputs * (old - 1) + (new - 1) * (not is_linear), max(2 * new - 2, 1)),
            "starts": (outputs * old, new),
        }[align]
        low, rest = np.divmod(np.maximum(above, 0), below)
        sides = [y.take(low + step, axis, mode="clip") for step in (0, 1)]
        share = (rest / below).reshape(-1, *[1] * (y.ndim - axis - 1))
        y = sides[0] * (1 - share) + sides[1] * share if is_linear else sides[0]
    return y


def response_normalised(x, axis, before, after, alpha, beta, bias):
    squares = np.moveaxis(x.astype(float) ** 2, axis, 0)
    sums = np.array(
        [squares[max(i - before, 0) : i + after + 1].sum(0) for i in range(len(squares))]
    )
    return x / (bias + alpha * np.moveaxis(sums.reshape(squares.shape), 0, axis)) ** beta


def shuffled(x, axis, groups):
    return x.take(np.arange(x.shape[axis]).reshape(groups, x.shape[axis] // groups).T.ravel(), axis)
