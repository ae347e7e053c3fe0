"""Big models: memory with a 3 GB table, and the time to optimize hundreds of feature columns."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.processes import in_fresh_process

ROWS, WIDTH = 12_600_000, 64
COLUMN_COUNTS = (320, 3200)


def save(folder: Path, inputs, x) -> None:
    import tensorflow as tf

    v1 = tf.compat.v1
    hidden = tf.nn.relu(x @ v1.get_variable("hidden", (x.shape[1], 128)))
    outputs = {"score": tf.sigmoid(hidden @ v1.get_variable("head", (128, 1)))}
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), inputs, outputs)


def export_table(folder: Path) -> None:
    import tensorflow as tf

    with tf.Graph().as_default():
        ids = tf.compat.v1.placeholder(tf.int64, (None,))
        save(
            folder, {"ids": ids}, tf.gather(tf.compat.v1.get_variable("table", (ROWS, WIDTH)), ids)
        )


def export_columns(folder: Path, count: int) -> None:
    script = Path(__file__).with_name("workloads") / "feature_models.py"
    subprocess.run(
        [sys.executable, script, folder, f"wide{count}"], check=True, capture_output=True
    )


def optimize(stock: Path, ours: Path, inputs: Path | None = None) -> tuple[float, float]:
    """The seconds that it takes, and its peak in MB."""
    import pengdnn.tensorflow

    start = time.perf_counter()
    assert pengdnn.tensorflow.optimize(stock, ours, inputs=inputs).regions == 1
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def resident_megabytes(folder: Path, with_op: bool) -> float:
    from pengdnn.bridges.tensorflow.model.serving import Server
    from pengdnn.bridges.tensorflow.op_library import register

    if with_op:
        register()
    with Server(folder) as server:
        for seed in range(200):
            server.run(
                "serving_default", {"ids": np.random.default_rng(seed).integers(0, ROWS, 256)}
            )
        status = dict(
            line.split(":") for line in Path("/proc/self/status").read_text().splitlines()
        )
    return int(status["VmRSS"].split()[0]) / 1024


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        stock, ours = Path(scratch) / "table", Path(scratch) / "table-fast"
        in_fresh_process(export_table, stock)
        seconds, _ = in_fresh_process(optimize, stock, ours)
        before, after = (in_fresh_process(resident_megabytes, f, f is ours) for f in (stock, ours))
        print(f"A 3 GB table optimizes in {seconds:.0f} s.")
        print(f"Resident MB while serving: {before:,.0f} stock, {after:,.0f} ours, target +10%")

        report.header("Columns", "Seconds to optimize", "Peak MB")
        for count in COLUMN_COUNTS:
            export_columns(Path(scratch), count)
            stock = Path(scratch) / f"wide{count}"
            paths = stock, stock.with_suffix(".fast"), stock.with_suffix(".b32.npz")
            report.row(count, *(f"{figure:,.0f}" for figure in in_fresh_process(optimize, *paths)))
        print("Target: under 60 s and 2 GB for each 320 columns")
