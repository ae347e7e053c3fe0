"""Convolution with bias and ReLU, and pooling, against oneDNN in the fastest of its layouts.

oneDNN is called from a C loop, and pays for no reorder. We are called from Python, channels last.
"""

from benchmarks.peers import onednn_windows  # isort: skip

from collections.abc import Sequence
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import pengdnn
from benchmarks import report
from benchmarks.linear import aligned
from pengdnn.measure.peak import fma_loop
from pengdnn.measure.timing import Loop, interleaved, looped
from pengdnn.targets import host_target

RESNET_TARGET = 0.95
BATCHES = 1, 8
TURNS = 7


class Layer(NamedTuple):
    side: int
    channels: int
    outputs: int
    taps: int
    stride: int = 1
    padding: int = 0
    groups: int = 1

    def __str__(self) -> str:
        window = f"{self.taps}x{self.taps}" + (f"/{self.stride}" if self.stride > 1 else "")
        return f"{self.side}² x {self.channels}, {window} to {self.outputs}"


def resnet_50() -> list[Layer]:
    """The distinct layers of version 1.5, which strides in its 3x3 layers."""
    layers, side, channels = [Layer(224, 3, 64, 7, 2, 3)], 56, 64
    for width, stride in (64, 1), (128, 2), (256, 2), (512, 2):
        inner = side // stride
        layers += [
            Layer(side, channels, width, 1),
            Layer(side, width, width, 3, stride, 1),
            Layer(inner, width, 4 * width, 1),
            Layer(side, channels, 4 * width, 1, stride),
            Layer(inner, 4 * width, width, 1),
            Layer(inner, width, width, 3, 1, 1),
        ]
        side, channels = inner, 4 * width
    return list(dict.fromkeys(layers))


def mobilenet_depthwise() -> list[Layer]:
    sizes = [(112, 32, 1), (112, 64, 2), (56, 128, 1), (56, 128, 2), (28, 256, 1), (28, 256, 2)]
    sizes += [(14, 512, 1), (14, 512, 2), (7, 1024, 1)]
    return [Layer(side, c, c, 3, stride, 1, groups=c) for side, c, stride in sizes]


POOLS = {
    "max": [Layer(112, 64, 64, 3, 2, 1), Layer(56, 256, 256, 2, 2), Layer(14, 512, 512, 3, 1, 1)],
    "average": [Layer(7, 2048, 2048, 7), Layer(56, 128, 128, 2, 2), Layer(35, 256, 256, 3, 1, 1)],
}


def race(
    ours: Loop, out: np.ndarray, rivals: dict[str, Loop], theirs: np.ndarray, limit: Loop
) -> tuple[float, float, float]:
    """Our seconds, the fastest rival's, and those of a loop that runs at the machine's limit."""
    seconds = interleaved({"us": ours, "limit": limit, **rivals}, TURNS)
    np.testing.assert_allclose(out, theirs, rtol=1e-3, atol=1e-3)
    return seconds["us"], min(seconds[name] for name in rivals), seconds["limit"]


def copying(x: np.ndarray, out: np.ndarray) -> Loop:
    """Reads and writes as many bytes, in all, as a kernel from `x` to `out` must."""
    count = (x.size + out.size) // 2
    return looped(np.copyto, aligned(count), aligned(count))


def convolution(layer: Layer, batch: int) -> tuple[float, float, float]:
    shape = layer.taps, layer.taps, layer.channels // layer.groups, layer.outputs
    weights, bias = aligned(*shape), aligned(layer.outputs)
    weights /= np.sqrt(weights[..., 0].size)
    options = {"stride": layer.stride, "padding": layer.padding, "groups": layer.groups}
    ours = pengdnn.Convolution(weights, bias, ["relu"], **options)
    x = aligned(batch, layer.side, layer.side, layer.channels)
    out, theirs = (aligned(*ours(x).shape) for _ in range(2))
    limit, scale = copying(x, out), 1.0
    if layer.groups == 1:
        limit, flops = fma_loop(host_target())
        scale = 2 * out.size * weights[..., 0].size / flops
    with onednn_windows.rivals("convolution", (batch, *layer), x, theirs, weights, bias) as rivals:
        us, them, least = race(looped(ours, x, out), out, rivals, theirs, limit)
    return us, them, least * scale


def pooling(kind: str, layer: Layer, batch: int) -> tuple[float, float, float]:
    function = getattr(pengdnn, f"{kind}_pool")
    x = aligned(batch, layer.side, layer.side, layer.channels)
    ours = partial(function, x, layer.taps, stride=layer.stride, padding=layer.padding)
    out, theirs = (aligned(*ours().shape) for _ in range(2))
    with onednn_windows.rivals("pooling", (batch, *layer), x, theirs, kind == "max") as rivals:
        return race(looped(partial(ours, out=out)), out, rivals, theirs, copying(x, out))


def compare(title: str, limit: str, measure, layers: Sequence[Layer], target=None) -> None:
    report.header(f"{title}: µs, speed-up, share of {limit}", *(f"batch {n}" for n in BATCHES))
    rows = []
    for layer in layers:
        rows.append([measure(layer, batch) for batch in BATCHES])
        cells = (
            f"{report.micros(us)}, {them / us:.2f}x, {least / us:.0%}"
            for us, them, least in rows[-1]
        )
        report.row(layer, *cells)
    print()
    for batch, column in zip(BATCHES, zip(*rows, strict=True), strict=True):
        ratios = [them / us for us, them, _ in column]
        share = geometric_mean(least / us for us, _, least in column)
        what = f"{title}, batch {batch} ({share:.0%} of {limit})"
        if target:
            report.mean_verdict(what, ratios, target)
        else:
            print(f"{what}, geometric mean: {geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    pengdnn.set_num_threads(1)
    compare("ResNet-50", "the FMA peak", convolution, resnet_50(), RESNET_TARGET)
    compare("MobileNet's depthwise", "a copy's speed", convolution, mobilenet_depthwise())
    for kind, layers in POOLS.items():
        compare(f"Pooling by {kind}", "a copy's speed", partial(pooling, kind), layers)
