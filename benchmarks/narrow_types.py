"""`Linear` with bias and ReLU on narrow types: narrow weights beside f32, and int8 beside oneDNN.

oneDNN is called from a C loop. We are called from Python, and pay for that.
"""

from benchmarks.peers import onednn  # isort: skip

from collections import defaultdict
from statistics import geometric_mean

import numpy as np
from ml_dtypes import bfloat16

import pengdnn
from benchmarks import report
from benchmarks.linear import aligned, rng
from pengdnn.measure.shapes import BATCHES, RANKING_LAYERS
from pengdnn.measure.timing import interleaved, looped

NARROW = {"bf16": bfloat16, "f16": np.float16, "int8": np.int8}
LARGE_LAYERS = (1024, 1024), (845, 1024), (479, 1024), (512, 256)


def aligned_bytes(dtype: type, *shape: int) -> np.ndarray:
    array = aligned(*shape).reshape(-1).view(dtype)[: np.prod(shape)].reshape(shape)
    array[...] = rng.integers(0, 256, shape).astype(dtype)
    return array


def narrow_weights() -> None:
    gains = {}
    report.header("f32 rows: µs, speed-up over f32 weights", *(f"batch {m}" for m in BATCHES))
    for k, n in LARGE_LAYERS:
        # Whole numbers up to 127 are exact in every type, so all the layers must agree.
        weights, scales, bias = aligned_bytes(np.int8, k, n), aligned(n) / 999, aligned(n)
        layers = {"f32": pengdnn.Linear(weights * scales, bias, ["relu"])}
        for name, dtype in NARROW.items():
            layers[name] = pengdnn.Linear(
                weights.astype(dtype), bias, ["relu"], weights_scale=scales
            )
        cells = defaultdict(list)
        for m in BATCHES:
            x, out = aligned(m, k), aligned(m, n)
            seconds = interleaved({name: looped(layer, x, out) for name, layer in layers.items()})
            for name, layer in layers.items():
                np.testing.assert_allclose(layer(x), layers["f32"](x), rtol=1e-3, atol=1e-3)
                gain = gains[k, n, m, name] = seconds["f32"] / seconds[name]
                cells[name].append(f"{report.micros(seconds[name])}, {gain:.2f}x")
        for name, row in cells.items():
            report.row(f"{k}x{n}, {name}", *row)
    print()
    for name in NARROW:
        for m, target in (1, 1.5 if name == "int8" else 1.4), (256, 1.0):
            report.verdict(
                f"{name} weights, 1024x1024, batch {m}", gains[1024, 1024, m, name], target
            )


def int8() -> None:
    ratios, wrong = defaultdict(list), []
    report.header("u8 by s8 to u8: µs, speed-up over oneDNN", *(f"batch {m}" for m in BATCHES))
    for k, n in RANKING_LAYERS:
        weights, bias, scales = aligned_bytes(np.int8, k, n), aligned(n), aligned(n)
        scales[...] = rng.uniform(0.5, 1, n) / (100 * k**0.5)
        layer = pengdnn.Linear(
            weights, bias, ["relu"], x_dtype=np.uint8, weights_scale=scales, dtype=np.uint8
        )
        cells = []
        for m in BATCHES:
            x, ours, theirs = (aligned_bytes(np.uint8, m, size) for size in (k, n, n))
            with (
                onednn.linear(True, x, weights, bias, theirs, scales) as matmul,
                onednn.linear(False, x, weights, bias, theirs, scales) as product,
            ):
                seconds = interleaved({"us": looped(layer, x, ours), "mm": matmul, "ip": product})
            exact = np.clip(x.astype(float) @ weights * scales + bias, 0, 255)
            np.testing.assert_allclose(ours, exact, atol=0.501)
            wrong.append(np.mean(abs(theirs - exact) > 1))
            ratios[m].append(min(seconds["mm"], seconds["ip"]) / seconds["us"])
            cells.append(f"{report.micros(seconds['us'])}, {ratios[m][-1]:.2f}x")
        report.row(f"{k}x{n}", *cells)
    report.row("geometric mean", *(f"{geometric_mean(ratios[m]):.2f}x" for m in BATCHES))
    print(f"\nOutputs that are off by more than 1: none of ours, {np.mean(wrong):.0%} of oneDNN's")
    report.mean_verdict("int8", (ratio for each in ratios.values() for ratio in each), 1.0)


if __name__ == "__main__":
    pengdnn.set_num_threads(1)
    narrow_weights()
    int8()
