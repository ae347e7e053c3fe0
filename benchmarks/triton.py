"""Throughput through Triton at a limit on p99, beside ONNX Runtime behind its Python backend.

    python -m benchmarks.triton FOLDER PEER_ENVIRONMENT [NAME ...]

One server holds every rival, each with one instance and the same dynamic batching. perf_analyzer
drives them in turns over gRPC on loopback, from the same machine.
"""

import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

from benchmarks import report
from benchmarks.catalogue import exported
from benchmarks.peers.models import onnx_file
from pengdnn.bundle.manifest import read_manifest
from pengdnn.bundle.sample import first_request
from pengdnn.triton import server
from pengdnn.triton.configuration import configuration

NAMES, ROWS, CLIENTS, TURNS, P99_MS = ("deepfm", "dlrm", "din"), (1, 32), (1, 4, 16), 3, 10
RIVALS = {"pengdnn": "Ours", "ort": "ONNX Runtime", "idle": "Python backend alone"}
WHEEL = Path(str(metadata.distribution("nvidia-pytriton").locate_file("")))


def _lay_out(stock: Path, work: Path) -> None:
    models = work / "models"
    bundle = exported(stock, models / f"{stock.name}-pengdnn/1")
    text = configuration(read_manifest(bundle), 1)
    (bundle.parent / "config.pbtxt").write_text(text)
    for rival in "ort", "idle":
        (folder := models / f"{stock.name}-{rival}/1").mkdir(parents=True)
        (folder.parent / "config.pbtxt").write_text(text.replace('"pengdnn"', '"python"'))
        shutil.copy(Path(__file__).parent / "peers/triton_model.py", folder / "model.py")
    shutil.copy(onnx_file(stock), models / f"{stock.name}-ort/1/model.onnx")
    request = first_request(bundle, None)
    rows = [{k: x[row].ravel().tolist() for k, x in request.items()} for row in range(max(ROWS))]
    (work / f"{stock.name}.json").write_text(json.dumps({"data": rows}))


def _install_backends(work: Path, peer: Path) -> None:
    (work / "pengdnn").mkdir()
    (work / "pengdnn" / server.BACKEND.name).symlink_to(server.BACKEND)
    own, version = WHEEL / "pytriton/tritonserver", sysconfig.get_python_version()
    shutil.copytree(own / "backends/python", work / "python")
    shutil.copytree(own / "python_backend_stubs" / version, work / "python", dirs_exist_ok=True)
    (work / "python/triton_python_backend_stub").chmod(0o755)
    # perf_analyzer wants two of the wheel's libraries by their usual names.
    for stem, name in ("libb64", "libb64.so.0d"), ("libcudart", "libcudart.so.12"):
        (work / name).symlink_to(next(WHEEL.glob(f"nvidia_pytriton.libs/{stem}-*")))
    os.environ["LD_LIBRARY_PATH"] = f"{work}:{sysconfig.get_config_var('LIBDIR')}"
    os.environ["PYTHONPATH"] = str(next(peer.resolve().glob("lib/*/site-packages")))
    os.environ["PYTHONHOME"] = sys.base_prefix


def _throughput(work: Path, url: str, name: str, rival: str, rows: int) -> float:
    """Requests a second, with whichever number of clients gives most within the limit."""
    best = 0.0
    for clients in CLIENTS:
        options = "-m", f"{name}-{rival}", "-u", url, "-i", "grpc", "--async", "-b", rows
        options += "--input-data", work / f"{name}.json", "--concurrency-range", clients
        options += "--measurement-interval", 400, "--stability-percentage", 999, "--percentile", 99
        command = [Path(sys.executable).with_name("perf_analyzer"), *options, "-f", work / "csv"]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        (result,) = csv.DictReader((work / "csv").read_text().splitlines())
        if float(result["p99 latency"]) < 1000 * P99_MS:
            best = max(best, float(result["Inferences/Second"]) / rows)
    return best


def main(folder: Path, peer: Path, names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            _lay_out(folder / name, work := Path(scratch))
        _install_backends(work, peer)
        address = server.Address("127.0.0.1", *(server.free_port("127.0.0.1", 0) for _ in range(3)))
        with server.started(work / "models", work, address) as triton:
            try:
                assert server.is_ready(triton, address)
                report.header("Model", "Rows", *RIVALS.values(), "Ours over ONNX Runtime")
                for name, rows in ((name, rows) for name in names for rows in ROWS):
                    turns = [
                        [
                            _throughput(work, address.url(address.grpc), name, r, rows)
                            for r in RIVALS
                        ]
                        for _ in range(TURNS)
                    ]
                    rates = list(map(statistics.median, zip(*turns, strict=True)))
                    ratio = f"{rates[0] / rates[1]:.2f}x" if rates[1] else "It misses the limit"
                    report.row(name, rows, *(f"{rate:,.0f}" for rate in rates), ratio)
            finally:
                triton.terminate()
    print(f"\nRequests a second with p99 under {P99_MS} ms.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or list(NAMES))
