"""The first call of `torch.compile`d ranking models, with empty caches, against Inductor's.

Each back end first compiles one small layer, so that neither is charged for its imports, nor
Inductor for probing the C++ compiler and precompiling its headers.
"""

import os
import sys
import tempfile
import time

CACHES = tempfile.TemporaryDirectory()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{CACHES.name}/inductor"
os.environ["PENGDNN_CACHE_DIR"] = f"{CACHES.name}/pengdnn"

import torch

from benchmarks import report
from benchmarks.peers import pytorch
from benchmarks.workloads.torch_models import MODELS, build

BACKENDS = "inductor", "pengdnn"


def cold_seconds(backend: str, module: torch.nn.Module, arguments: tuple) -> float:
    torch.compiler.reset()
    start = time.perf_counter()
    pytorch.first_call(backend, torch.compile(module, backend=backend), arguments)
    return time.perf_counter() - start


def main(names: list[str]) -> None:
    pytorch.set_up()
    layer = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Softmax(1))
    for backend in BACKENDS:
        cold_seconds(backend, layer, (torch.ones(8, 8),))
    report.header("Model, batch 256", "Inductor, s", "back end, s", "Inductor / back end")
    ratios = []
    for name in names:
        theirs, ours = (cold_seconds(backend, *build(name, 256)) for backend in BACKENDS)
        ratios.append(theirs / ours)
        report.row(name, f"{theirs:.1f}", f"{ours:.1f}", f"{ratios[-1]:.2f}x")
    print()
    report.verdict("A cold compile, worst model", min(ratios), 2.0)


if __name__ == "__main__":
    with CACHES:
        main(sys.argv[1:] or list(MODELS))
