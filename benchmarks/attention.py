"""`pengdnn.attention` against PyTorch's fused kernel, on one thread, and its memory when long."""

import resource
from pathlib import Path

import numpy as np
import torch

import pengdnn
from benchmarks import report
from benchmarks.peers import pytorch
from pengdnn.measure.timing import interleaved, looped

LENGTHS, DEPTHS, LONGEST = (16, 64, 256, 1024, 2048), (8, 32, 64), 8192


def _ratio(length: int, depth: int, is_causal: bool) -> float:
    tensors = list(torch.randn(3, max(256 // length, 1), 4, length, depth))
    theirs = torch.nn.functional.scaled_dot_product_attention, *tensors, None, 0.0, is_causal
    ours = pengdnn.attention, *(x.numpy() for x in tensors), None, is_causal
    np.testing.assert_allclose(ours[0](*ours[1:]), theirs[0](*theirs[1:]), rtol=1e-4, atol=1e-5)
    seconds = interleaved({"ours": looped(*ours), "theirs": looped(*theirs)}, turns=7)
    return seconds["theirs"] / seconds["ours"]


def _growth_in_megabytes() -> float:
    x = np.ones((1, 8, LONGEST, 64), np.float32)
    out = x.copy()
    pengdnn.attention(*[x[:, :, :9]] * 3)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    pengdnn.attention(x, x, x, out=out)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    pytorch.set_up()
    pengdnn.set_num_threads(1)
    print(f"Peak memory grows by {_growth_in_megabytes():.1f} MB at length {LONGEST:,}, target 100")
    report.header("Depth", *LENGTHS)
    ratios = []
    for depth in DEPTHS:
        for is_causal in False, True:
            ratios += (row := [_ratio(length, depth, is_causal) for length in LENGTHS])
            report.row(f"{depth}{', causal' * is_causal}", *(f"{ratio:.2f}x" for ratio in row))
    print()
    report.verdict("Over PyTorch's kernel, worst cell", min(ratios), 1.0)


if __name__ == "__main__":
    main()
