"""`Linear` with bias and ReLU against the faster of oneDNN's matmul and inner product.

oneDNN is called from a C loop. We are called from Python, and pay for that.
"""

from benchmarks.peers import onednn  # isort: skip

from collections import defaultdict
from statistics import geometric_mean

import numpy as np

import pengdnn
from benchmarks import report
from pengdnn.measure.peak import fma_loop
from pengdnn.measure.shapes import BATCHES, ODD_LAYERS, RANKING_LAYERS
from pengdnn.measure.timing import interleaved, looped
from pengdnn.targets import host_target

TARGETS = {1: 3.0, 8: 1.9, 32: 1.5, 256: 1.15}
rng = np.random.default_rng(0)


def aligned(*shape: int) -> np.ndarray:
    """On a cache line, as frameworks' tensors are."""
    raw = rng.standard_normal(np.prod(shape) + 16, np.float32)
    return raw[-raw.ctypes.data % 64 // 4 :][: np.prod(shape)].reshape(shape)


def compare(title: str, layers: tuple[tuple[int, int], ...]) -> None:
    peak, peak_flops = fma_loop(host_target())
    ratios, shares = defaultdict(list), defaultdict(list)
    report.header(f"{title}: µs, speed-up, share of peak", *(f"batch {m}" for m in BATCHES))
    for k, n in layers:
        weights, bias = aligned(k, n), aligned(n)
        layer, cells = pengdnn.Linear(weights, bias, ["relu"]), []
        for m in BATCHES:
            x, ours, theirs = aligned(m, k), aligned(m, n), aligned(m, n)
            with (
                onednn.linear(True, x, weights, bias, theirs) as matmul,
                onednn.linear(False, x, weights, bias, theirs) as product,
            ):
                rivals = {"us": looped(layer, x, ours), "mm": matmul, "ip": product, "peak": peak}
                seconds = interleaved(rivals)
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
            ratios[m].append(min(seconds["mm"], seconds["ip"]) / seconds["us"])
            shares[m].append(2 * m * k * n / seconds["us"] / (peak_flops / seconds["peak"]))
            cells.append(
                f"{report.micros(seconds['us'])}, {ratios[m][-1]:.2f}x, {shares[m][-1]:.0%}"
            )
        report.row(f"{k}x{n}", *cells)
    print(f"\nFMA peak: {peak_flops / seconds['peak'] / 1e9:.1f} GFLOP/s")
    for m in BATCHES:
        share = f"{geometric_mean(shares[m]):.0%} of peak"
        report.mean_verdict(f"{title}, batch {m} ({share})", ratios[m], TARGETS[m])


def call_overhead() -> None:
    """A 1x1 layer's whole call, which is an upper bound for what any call adds to its kernel."""
    layer, x, out = (
        pengdnn.Linear(aligned(1, 1), aligned(1), ["relu"]),
        aligned(1, 1),
        aligned(1, 1),
    )
    seconds = interleaved({"with out": looped(layer, x, out), "allocating": looped(layer, x)})
    for name, time in seconds.items():
        print(f"Call overhead, {name}: {report.micros(time)} µs, target under 2 µs")


if __name__ == "__main__":
    pengdnn.set_num_threads(1)
    compare("Ranking layers", RANKING_LAYERS)
    compare("Odd layers", ODD_LAYERS)
    call_overhead()
