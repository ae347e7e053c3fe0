"""What a bundle costs besides its arithmetic: a call, the start of a process, and memory.

It needs 3 GB of disk and 12 GB of memory.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import pengdnn.torch
from pengdnn.clib import build_bundle_library
from pengdnn.measure.timing import interleaved, looped

ROWS, WIDTH = 12_000_000, 64
SERVER = f"""
import sys, numpy, pengdnn
model = pengdnn.load(sys.argv[1])
print(model(input=[7, {ROWS - 1}])["output"].shape, flush=True)
for first in range(0, {ROWS}, 100_000):
    model(input=numpy.arange(first, first + 100_000))
print("has read every row", flush=True)
sys.stdin.read()
"""


def calls(folder: Path) -> None:
    pengdnn.torch.export(torch.nn.Linear(4, 1), (torch.ones(2, 4),), folder / "small")
    build_bundle_library(folder)
    links = f"-I{folder}/include", f"-L{folder}/lib", "-lpengdnn_bundle", f"-Wl,-rpath,{folder}/lib"
    source = Path(__file__).with_name("bundle_call.c")
    subprocess.run(["cc", "-O2", source, *links, "-o", folder / "call"], check=True)
    times = (int(subprocess.check_output([folder / "call", folder / "small"])) for _ in range(5))
    print(f"A call from C, arithmetic included: {statistics.median(times)} ns, target under 1,000")
    pengdnn.set_num_threads(1)
    call = looped(pengdnn.load(folder / "small"), {"input": np.ones((1, 4), np.float32)})
    print(f"From Python: {1e9 * interleaved({0: call})[0]:.0f} ns")


def _megabytes(process: subprocess.Popen) -> float:
    """Its share of the pages that it has touched, and its page tables."""
    text = "".join(
        Path(f"/proc/{process.pid}/{name}").read_text() for name in ("smaps_rollup", "status")
    )
    sizes = (line.split() for line in text.splitlines() if line.startswith(("Pss:", "VmPTE:")))
    return sum(int(kilobytes) for _, kilobytes, _ in sizes) / 1024


def _started(bundle: Path, when: str) -> subprocess.Popen:
    start, command = time.perf_counter(), [sys.executable, "-c", SERVER, bundle]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "(2, 1)\n"
    print(f"First answer, {when}: {time.perf_counter() - start:.2f} s, target under 1")
    assert process.stdout.readline()
    return process


def large_table(folder: Path) -> None:
    module = torch.nn.Sequential(torch.nn.Embedding(ROWS, WIDTH), torch.nn.Linear(WIDTH, 1))
    pengdnn.torch.export(module, (torch.randint(ROWS, (32,)),), bundle := folder / "large")
    with (bundle / "weights.bin").open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with _started(bundle, "from the disk") as first:
        alone = _megabytes(first)
        with _started(bundle, "from the page cache") as second:
            both = _megabytes(first) + _megabytes(second)
    print(f"Memory: {alone:,.0f} MB, and {both / alone - 1:.1%} more for two, target under 5%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        calls(Path(scratch))
        large_table(Path(scratch))
