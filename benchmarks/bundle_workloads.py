"""Exports every workload, and checks each bundle in a Python that has only pengdnn and NumPy.

python -m benchmarks.bundle_workloads FOLDER BARE_PYTHON
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.processes import in_fresh_process
from pengdnn.bundle.manifest import read_manifest

RUN = """
import importlib.util, pickle, sys, pengdnn
assert not any(map(importlib.util.find_spec, ["tensorflow", "torch", "llvmlite"]))
pickle.dump(list(map(pengdnn.load(sys.argv[1]), pickle.load(sys.stdin.buffer))), sys.stdout.buffer)
"""
TORCH_SEQUENCES = (
    "dlrm_dcnv2 dlrm_keyed hstu sasrec sasrec_hinted gru4rec gru4rec_packed cross_encoder"
)
Case = tuple[Path, list[dict], list[list[np.ndarray]]]
"""A bundle, some requests, and the source's results."""


def tensorflow_cases(folder: Path, out: Path) -> Iterator[Case]:
    from benchmarks.catalogue import SIGNATURE, exported
    from pengdnn.bridges.tensorflow.model.serving import Server
    from pengdnn.bridges.tensorflow.requests import read_request

    for stock in sorted(file.parent for file in folder.glob("*/saved_model.pb")):
        with Server(stock) as server:
            files = folder.glob(f"{stock.name}.*.npz")
            requests = [read_request(file, server.signatures)[SIGNATURE] for file in files]
            expected = [server.run(SIGNATURE, request) for request in requests]
        yield exported(stock, out / stock.name), requests, expected


def pytorch_cases(_: Path, out: Path) -> Iterator[Case]:
    import torch

    import pengdnn.torch
    from benchmarks.workloads import torch_models, torch_sequence_models
    from pengdnn.bridges.torch.capture.traces import tensors_in
    from pengdnn.bridges.torch.export.whole import inputs_of

    torch.set_grad_enabled(False)
    for name in *torch_models.MODELS, *TORCH_SEQUENCES.split():
        if name in torch_models.MODELS:
            built = [torch_models.build(name, batch) for batch in (8, 1, 64)]
            module, calls, axes = built[0][0], [call for _, call in built], (0,)
        else:
            module, request = getattr(torch_sequence_models, name)()
            calls, axes = [request(8), request(1), request(5, 77)], (0, 1)
        pengdnn.torch.export(module, calls[0], bundle := out / f"torch {name}", dynamic_axes=axes)
        requests = [{k: x.numpy() for k, x in inputs_of(module, call).items()} for call in calls]
        yield bundle, requests, [[y.numpy() for y in tensors_in(module(*call))] for call in calls]


def check(cases, folder: Path, python: str) -> None:
    with tempfile.TemporaryDirectory() as out:
        for bundle, requests, expected in cases(folder, Path(out)):
            replies = subprocess.check_output(
                [python, "-c", RUN, bundle], input=pickle.dumps(requests)
            )
            errors = [0.0]
            for reply, results in zip(pickle.loads(replies), expected, strict=True):
                for new, old in zip(reply.values(), results, strict=True):
                    if old.dtype.kind == "f":
                        np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-4)
                        errors.append(abs(new - old).max())
                    else:  # Scores within rounding of each other may swap ids.
                        assert (new == old).mean() > 0.98
            obstacle = read_manifest(bundle).not_batched_because
            report.row(bundle.name, len(requests), f"{max(errors):.1e}", obstacle)


if __name__ == "__main__":
    report.header("Model", "Requests", "Largest error", "Why it is not batched")
    for cases in pytorch_cases, tensorflow_cases:
        in_fresh_process(check, cases, Path(sys.argv[1]), sys.argv[2], TF_ENABLE_ONEDNN_OPTS="0")
