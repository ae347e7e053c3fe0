"""Our op against TensorFlow's own MatMul and _FusedMatMul nodes, on one thread.

A request costs more than most of these layers, whatever it holds. So a model holds a chain of
copies of the layer, each its own node, and both sides are timed as whole requests. It runs with
TensorFlow's oneDNN off and on, and each cell keeps the run that is worse for us.
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.processes import with_onednn_off_and_on
from pengdnn.measure.shapes import BATCHES, RANKING_LAYERS
from pengdnn.measure.timing import interleaved, looped

TARGETS = {"MatMul": 1.3, "Fused MatMul": 1.4}
SIGNATURE = "serving_default"


def export(folder: Path, k: int, n: int, fused: bool, copies: int) -> None:
    import tensorflow as tf

    v1, rng = tf.compat.v1, np.random.default_rng(0)
    with tf.Graph().as_default(), v1.Session() as session:
        # Constants, which TensorFlow's oneDNN kernels reorder once and keep.
        weights = tf.constant(rng.standard_normal((k, n), np.float32) / k**0.5, tf.float32)
        bias = tf.constant(rng.standard_normal(n, np.float32))
        x = first = v1.placeholder(tf.float32, (None, k))
        for _ in range(copies):
            y = tf.nn.relu(tf.nn.bias_add(x @ weights, bias)) if fused else x @ weights
            # It prints nothing and passes x on, but neither side may merge or drop a copy.
            x = tf.raw_ops.Print(input=x, data=[y], first_n=0)
        v1.saved_model.simple_save(session, str(folder), {"x": first}, {"y": y})


def measure() -> dict[tuple[str, tuple[int, int], int], float]:
    import pengdnn.tensorflow
    from pengdnn.bridges.tensorflow.model.serving import Server

    ratios = {}
    for kind, (k, n) in product(TARGETS, RANKING_LAYERS):
        copies = int(np.clip(2**20 // (k * n), 2, 16))
        with tempfile.TemporaryDirectory() as scratch:
            stock, ours = Path(scratch) / "stock", Path(scratch) / "ours"
            export(stock, k, n, kind != "MatMul", copies)
            assert pengdnn.tensorflow.optimize(stock, ours).regions == copies
            with Server(stock, 1) as theirs, Server(ours, 1) as mine:
                for m in BATCHES:
                    request = {"x": np.random.default_rng(m).random((m, k), np.float32)}
                    ran = [node.timeline_label for node in theirs.trace(SIGNATURE, request)]
                    assert sum("MatMul(" in label for label in ran) == copies
                    loops = {s: looped(s.bind(SIGNATURE, request)) for s in (theirs, mine)}
                    seconds = interleaved(loops, 7)
                    ratios[kind, (k, n), m] = seconds[theirs] / seconds[mine]
    return ratios


if __name__ == "__main__":
    runs = with_onednn_off_and_on(measure)
    worse = {key: min(run[key] for run in runs) for key in runs[0]}
    report.header("Layer", *(f"{kind}, batch {m}" for kind in TARGETS for m in BATCHES))
    for layer in RANKING_LAYERS:
        cells = (f"{worse[kind, layer, m]:.2f}x" for kind in TARGETS for m in BATCHES)
        report.row("x".join(map(str, layer)), *cells)
    print()
    for kind, target in TARGETS.items():
        report.mean_verdict(kind, (r for key, r in worse.items() if key[0] == kind), target)
    report.verdict("Worst shape", min(worse.values()), 1.0)
