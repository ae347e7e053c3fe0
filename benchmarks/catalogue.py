"""The exported models, their requests, and their optimized copies."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pengdnn.tensorflow
from pengdnn.bridges.tensorflow.export import opened
from pengdnn.bridges.tensorflow.model.saved_model import read_model
from pengdnn.bridges.tensorflow.requests import read_request
from pengdnn.bundle.export import Settings, export
from pengdnn.log import verbose
from pengdnn.requests.fitting import Request

NUMERIC = ("coarse", "wdl", "deepfm", "dcnv2", "autoint", "mmoe", "din", "dlrm", "shared_user")
ALL = (*NUMERIC, "columns")
BATCHES = (1, 32, 256)
SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Model:
    name: str
    stock: Path
    optimized: Path
    requests: dict[int, Request]
    optimize_seconds: float

    @cached_property
    def bundle(self) -> Path:
        return exported(self.stock, self.optimized.with_suffix(".bundle"))


def exported(stock: Path, out: Path) -> Path:
    with opened(stock, None, [stock.with_suffix(".b32.npz")], verbose) as sides:
        export(*sides, out, Settings(), verbose)
    return out


@contextmanager
def optimized_model(folder: Path, name: str, batches: Sequence[int] = BATCHES) -> Iterator[Model]:
    stock, files = folder / name, {b: folder / f"{name}.b{b}.npz" for b in batches}
    signatures = read_model(stock).signatures
    requests = {b: read_request(file, signatures)[SIGNATURE] for b, file in files.items()}
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        pengdnn.tensorflow.optimize(stock, Path(scratch) / name, inputs=folder / f"{name}.b32.npz")
        yield Model(name, stock, Path(scratch) / name, requests, time.perf_counter() - start)


def models(arguments: Sequence[str], batches: Sequence[int] = BATCHES) -> Iterator[Model]:
    """From a command line of a folder and, optionally, names."""
    for name in arguments[1:] or ALL:
        with optimized_model(Path(arguments[0]), name, batches) as model:
            yield model
