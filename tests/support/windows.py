"""Convolution and pooling by their definitions, in float64, with the channels last."""

from itertools import product
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st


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


def geometries(rank, allow_same=True):
    """Padding may be wider than the window, and the stride longer."""

    def per_axis(each):
        return st.tuples(*[each] * rank)

    padding = per_axis(st.tuples(st.integers(0, 4), st.integers(0, 4)))
    steps = [per_axis(st.integers(1, most)) for most in (4, 3, 3)]
    padding = padding | st.just("same") if allow_same else padding
    return st.builds(Geometry, *steps, padding, round_up=st.just(False))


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
