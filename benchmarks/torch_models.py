"""torch-rechub's ranking models, against Inductor with freezing."""

import sys

import torch

import pengdnn.torch
from benchmarks import report
from benchmarks.peers import pytorch
from benchmarks.workloads.torch_models import MODELS, build

BATCHES = 1, 256


def main(names: list[str]) -> None:
    pytorch.set_up()
    pytorch.header("Model, batch")
    backend, optimized = [], []
    for name in names:
        module, example = build(name, 8)
        modules = [module, pytorch.inductor(module), torch.compile(module, backend="pengdnn")]
        modules.append(pengdnn.torch.optimize(module, example))
        for batch in BATCHES:
            seconds = pytorch.compare(f"{name}, {batch}", modules, build(name, batch)[1])
            backend.append(seconds["Inductor"] / seconds["back end"])
            if batch == 1:
                optimized.append(seconds["Inductor"] / seconds["optimize"])
    print()
    report.mean_verdict("The back end", backend, 1.8)
    report.verdict("The back end, worst cell", min(backend), 1.0)
    report.verdict("optimize at batch 1, worst model", min(optimized), 4.0)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
