"""Our op against TensorFlow's own MatMul and _FusedMatMul nodes, on one thread.

A request costs more than most of these layers, whatever it holds. So a model holds several copies
of the layer, each its own node, and there are two figures: the nodes' own time in the executor's
trace, and the time of whole requests. It runs with TensorFlow's oneDNN off and on, and each cell
keeps the run that is worse for us.
"""

import tempfile
from itertools import product
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

from benchmarks import report
from benchmarks.processes import with_onednn_off_and_on
from pengdnn.measure.shapes import BATCHES, RANKING_LAYERS
from pengdnn.measure.timing import interleaved, looped

COPIES = 8
TARGETS = {"MatMul": 1.25, "Fused MatMul": 1.35}
SIGNATURE = "serving_default"


class Ratios(NamedTuple):
    nodes: float
    requests: float


def export(folder: Path, k: int, n: int, fused: bool) -> None:
    import tensorflow as tf

    v1, rng = tf.compat.v1, np.random.default_rng(0)
    with tf.Graph().as_default(), v1.Session() as session:
        # Constants, which TensorFlow's oneDNN kernels reorder once and keep.
        weights = tf.constant(rng.standard_normal((k, n), np.float32) / k**0.5, tf.float32)
        bias = tf.constant(rng.standard_normal(n, np.float32))
        x, outputs = v1.placeholder(tf.float32, (None, k)), {}
        for copy in range(COPIES):
            # A host node in between, so that no two copies merge, on either side.
            with tf.control_dependencies(list(outputs.values())[-1:]):
                y = tf.matmul(tf.raw_ops.DebugGradientIdentity(input=x), weights)
            outputs[f"y{copy}"] = tf.nn.relu(tf.nn.bias_add(y, bias)) if fused else y
        v1.saved_model.simple_save(session, str(folder), {"x": x}, outputs)


def node_nanoseconds(server, request) -> int:
    kinds = ("MatMul(", "BiasAdd(", "Relu(", "PengDnnRegion(")
    trace = server.trace(SIGNATURE, request)
    nodes = [node for node in trace if any(kind in node.timeline_label for kind in kinds)]
    assert len(nodes) >= COPIES, "TensorFlow merged the copies"
    return sum(node.op_end_rel_nanos - node.op_start_rel_nanos for node in nodes)


def compare(theirs, mine, request) -> Ratios:
    seconds = interleaved({s: looped(s.bind(SIGNATURE, request)) for s in (theirs, mine)}, 5)
    turns = (node_nanoseconds(theirs, request) / node_nanoseconds(mine, request) for _ in range(11))
    return Ratios(median(turns), seconds[theirs] / seconds[mine])


def measure() -> dict[tuple[str, tuple[int, int], int], Ratios]:
    import pengdnn.tensorflow
    from pengdnn.bridges.tensorflow.serving import Server

    ratios = {}
    for kind, (k, n) in product(TARGETS, RANKING_LAYERS):
        with tempfile.TemporaryDirectory() as scratch:
            stock, ours = Path(scratch) / "stock", Path(scratch) / "ours"
            export(stock, k, n, fused=kind != "MatMul")
            assert pengdnn.tensorflow.optimize(stock, ours).regions == COPIES
            with Server(stock, 1) as theirs, Server(ours, 1) as mine:
                for m in BATCHES:
                    request = {"x": np.random.default_rng(m).random((m, k), np.float32)}
                    ratios[kind, (k, n), m] = compare(theirs, mine, request)
    return ratios


if __name__ == "__main__":
    runs = with_onednn_off_and_on(measure)
    worse = {key: Ratios(*map(min, *(run[key] for run in runs))) for key in runs[0]}
    report.header("Layer", *(f"{kind}, batch {m}" for kind in TARGETS for m in BATCHES))
    for layer in RANKING_LAYERS:
        cells = (f"{worse[kind, layer, m].nodes:.2f}x" for kind in TARGETS for m in BATCHES)
        report.row("x".join(map(str, layer)), *cells)
    print()
    for kind, target in TARGETS.items():
        nodes, requests = zip(*(r for key, r in worse.items() if key[0] == kind), strict=True)
        report.mean_verdict(f"{kind} nodes", nodes, target)
        print(f"{kind}, whole requests, geometric mean: {geometric_mean(requests):.2f}x")
