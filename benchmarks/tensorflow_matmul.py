"""Our op against TensorFlow's own MatMul and _FusedMatMul nodes, on one thread.

A request costs some 40 µs whatever it holds, which would hide the nodes. So each model holds many
copies of the layer, each on its own input and so its own node, chained by control edges. Both
sides are timed as whole requests. It runs with TensorFlow's oneDNN off and on, and each cell keeps
the run that is worse for us.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.processes import with_onednn_off_and_on
from pengdnn.measure.shapes import BATCHES, RANKING_LAYERS
from pengdnn.measure.timing import interleaved, looped

COPIES = 16
TARGETS = {"MatMul": 1.25, "Fused MatMul": 1.35}


def export(folder: Path, k: int, n: int, fused: bool) -> None:
    import tensorflow as tf

    v1, rng = tf.compat.v1, np.random.default_rng(0)
    with tf.Graph().as_default(), v1.Session() as session:
        # Constants, which TensorFlow's oneDNN kernels reorder once and keep.
        weights = tf.constant(rng.standard_normal((k, n), np.float32) / k**0.5, tf.float32)
        bias = tf.constant(rng.standard_normal(n, np.float32))
        x, outputs, previous = v1.placeholder(tf.float32, (None, k)), {}, []
        for copy in range(COPIES):
            # A host node in between, so that no two copies merge, on either side.
            with tf.control_dependencies(previous):
                y = tf.matmul(tf.raw_ops.DebugGradientIdentity(input=x, name=f"own{copy}"), weights)
            y = tf.nn.relu(tf.nn.bias_add(y, bias)) if fused else y
            previous = [tf.raw_ops.DebugGradientIdentity(input=y)]
        outputs["y"] = previous[0]
        v1.saved_model.simple_save(session, str(folder), {"x": x}, outputs)


def measure() -> dict[tuple[str, tuple[int, int], int], float]:
    import pengdnn.tensorflow
    from pengdnn.bridges.tensorflow.serving import Server

    ratios = {}
    for kind in TARGETS:
        for k, n in RANKING_LAYERS:
            with tempfile.TemporaryDirectory() as scratch:
                stock, ours = Path(scratch) / "stock", Path(scratch) / "ours"
                export(stock, k, n, fused=kind != "MatMul")
                assert pengdnn.tensorflow.optimize(stock, ours).regions == COPIES
                with Server(stock, 1) as theirs, Server(ours, 1) as mine:
                    for m in BATCHES:
                        request = {"x": np.random.default_rng(m).random((m, k), np.float32)}
                        products = sum(
                            "MatMul" in s.timeline_label
                            for s in theirs.trace("serving_default", request)
                        )
                        assert products >= COPIES, "TensorFlow merged the copies"
                        calls = {
                            side: side.bind("serving_default", request) for side in (theirs, mine)
                        }
                        seconds = interleaved({side: looped(c) for side, c in calls.items()}, 7)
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
