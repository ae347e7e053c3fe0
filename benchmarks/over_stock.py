"""Models of raw features or of sequences, on one thread, against stock TensorFlow.

    python -m benchmarks.over_stock features|sequences FOLDER [NAME ...]

No other peer can run them. Both sides take turns in one process, with TensorFlow's oneDNN off and
then on, and each cell keeps the run that is worse for us. The floor is what a session takes to feed
the same request to a graph that computes nothing. The limit adds our products at the FMA peak.
"""

import sys
from dataclasses import dataclass

from benchmarks import report
from benchmarks.processes import with_onednn_off_and_on


@dataclass(frozen=True)
class Suite:
    names: tuple[str, ...]
    batches: tuple[int, ...]
    mean: float
    worst: float


SUITES = {
    "features": Suite(("wdl_v1", "keras_ragged", "ple_example", "wide320"), (1, 32, 256), 10, 3.5),
    "sequences": Suite(("dien_v1", "sasrec", "retrieval"), (1, 64), 6, 1.5),
}
_PLUMBING = {"_Arg", "_Retval", "NoOp", "Const", "Identity", "IdentityN", "VarHandleOp"}


@dataclass(frozen=True)
class Cell:
    ours: float
    stock: float
    floor: float
    products: float
    optimize_seconds: float

    @property
    def ratio(self) -> float:
        return self.stock / self.ours


def _idle_session(request):
    import tensorflow as tf
    from tensorflow.core.protobuf import config_pb2

    config = config_pb2.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        feeds = [tf.compat.v1.placeholder(tf.as_dtype(x.dtype)) for x in request.values()]
        result = tf.size(feeds[0])
    options = config_pb2.CallableOptions(feed=[x.name for x in feeds], fetch=[result.name])
    run, arrays = session._make_callable_from_options(options), list(request.values())
    return lambda keep_alive=session: run(*arrays)


def measure(suite: Suite, arguments: list[str]) -> dict[tuple[str, int], Cell]:
    import numpy as np

    from benchmarks.catalogue import SIGNATURE, models
    from pengdnn.bridges.tensorflow.measure.profile import request_flops
    from pengdnn.bridges.tensorflow.model.serving import Server
    from pengdnn.bridges.tensorflow.op_library import fallback_count
    from pengdnn.bridges.tensorflow.requests import read_request
    from pengdnn.measure.peak import fma_loop
    from pengdnn.measure.timing import interleaved, looped
    from pengdnn.targets import host_target

    cells, (peak, peak_flops) = {}, fma_loop(host_target())
    for model in models([arguments[0], *(arguments[1:] or suite.names)], suite.batches):
        stock, ours = Server(model.stock, 1), Server(model.optimized, 1)
        files = (model.stock.with_suffix(f".{mode}.npz") for mode in ("empty", "unseen"))
        odd = [read_request(file, stock.signatures)[SIGNATURE] for file in files]
        fallbacks = fallback_count()
        for request in *model.requests.values(), *odd:
            results = (side.run(SIGNATURE, request) for side in (ours, stock))
            for actual, wanted in zip(*results, strict=True):
                if wanted.dtype.kind == "f":
                    np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
                else:  # In a top-k, scores within rounding of each other may swap their ids.
                    assert actual.shape == wanted.shape and (actual == wanted).mean() > 0.99
        assert fallback_count() == fallbacks, "a request was left to TensorFlow"
        labels = (node.timeline_label for node in ours.trace(SIGNATURE, odd[0]))
        ops = [label.partition(" = ")[2].partition("(")[0] for label in labels]
        assert [op for op in ops if op not in _PLUMBING] == ["PengDnnRegion"], ops

        flops_of_a_row = request_flops(model.stock, SIGNATURE, model.requests[1])
        for batch, request in model.requests.items():
            calls = {"ours": ours.bind(SIGNATURE, request), "stock": stock.bind(SIGNATURE, request)}
            calls["floor"] = _idle_session(request)
            seconds = interleaved({name: looped(call) for name, call in calls.items()} | {"": peak})
            products = batch * flops_of_a_row / peak_flops * seconds.pop("")
            cells[model.name, batch] = Cell(*seconds.values(), products, model.optimize_seconds)
    return cells


def main() -> None:
    runs = with_onednn_off_and_on(measure, suite := SUITES[sys.argv[1]], sys.argv[2:])
    cells = {key: min((run[key] for run in runs), key=lambda c: c.ratio) for key in runs[0]}
    report.header("Model", "Batch", "Ours, µs", "Over stock", "Floor, µs", "Limit / ours")
    for (name, batch), cell in cells.items():
        ours, floor = report.micros(cell.ours), report.micros(cell.floor)
        reached = (cell.floor + cell.products) / cell.ours
        report.row(name, batch, ours, f"{cell.ratio:.1f}x", floor, f"{reached:.0%}")
    print()
    report.mean_verdict("Over stock", (cell.ratio for cell in cells.values()), suite.mean)
    report.verdict(
        "Over stock, worst cell", min(cell.ratio for cell in cells.values()), suite.worst
    )
    times = {name: f"{name} {cell.optimize_seconds:.0f} s" for (name, _), cell in cells.items()}
    print(f"Optimize, with its loads and checks: {', '.join(times.values())}")


if __name__ == "__main__":
    main()
