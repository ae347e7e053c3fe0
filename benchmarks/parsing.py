"""Our tf.Example parser against TensorFlow's ParseExampleV2, on the same bytes and one thread.

    python -m benchmarks.parsing FOLDER

Both sides run one graph, which parses every feature of a model's records. "Alone" returns one
number of each record, so no side pays for handing out tensors. "With tensors" makes every sparse
tensor too, as when a node of TensorFlow's reads them.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.processes import in_fresh_process

NAMES = ("ple_example", "wide320")


def _export(path: Path, records, makes_tensors: bool) -> None:
    import tensorflow as tf

    keys = {key for data in records for key in tf.train.Example.FromString(data).features.feature}
    kinds = {
        "s": tf.io.VarLenFeature(tf.string),
        "m": tf.io.VarLenFeature(tf.string),
        "w": tf.io.VarLenFeature(tf.float32),
        "x": tf.io.FixedLenFeature([1], tf.float32, [0.0]),
    }

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def serve(examples):
        parsed = tf.io.parse_example(examples, {key: kinds[key[0]] for key in keys})
        if not makes_tensors:
            return {"x0": parsed["x0"]}
        # The optimizer has no kernel for this op, so all that it reads must be made.
        return {"x0": tf.identity_n(tf.nest.flatten(parsed, expand_composites=True))[-1]}

    tf.saved_model.save(tf.Module(), str(path), serve)


def measure(folder: Path) -> dict[tuple[str, int, bool], dict[str, float]]:
    import numpy as np

    import pengdnn.tensorflow
    from benchmarks.catalogue import BATCHES, SIGNATURE
    from pengdnn.bridges.tensorflow.model.serving import Server
    from pengdnn.measure.timing import interleaved, looped

    cells = {}
    for name, makes_tensors in ((name, flag) for name in NAMES for flag in (False, True)):
        files = {batch: folder / f"{name}.b{batch}.npz" for batch in BATCHES}
        requests = {batch: dict(np.load(file, allow_pickle=True)) for batch, file in files.items()}
        with tempfile.TemporaryDirectory() as scratch:
            paths = {side: Path(scratch) / side for side in ("stock", "ours")}
            _export(paths["stock"], requests[256]["examples"], makes_tensors)
            result = pengdnn.tensorflow.optimize(*paths.values(), inputs=files[32])
            assert result.fused[0]["ParseExampleV2"] == 1
            servers = {side: Server(path, 1) for side, path in paths.items()}
        for batch, request in requests.items():
            loops = {side: looped(each.bind(SIGNATURE, request)) for side, each in servers.items()}
            cells[name, batch, makes_tensors] = interleaved(loops)
            cells[name, batch, makes_tensors]["bytes"] = sum(map(len, request["examples"]))
    return cells


def main() -> None:
    cells = in_fresh_process(measure, Path(sys.argv[1]))
    ratios = {key: cell["stock"] / cell["ours"] for key, cell in cells.items()}
    report.header("Records of", "Batch", "Alone, µs", "MB/s", "Over stock", "With tensors")
    for (name, batch, makes_tensors), cell in cells.items():
        if not makes_tensors:
            speed = f"{cell['bytes'] / cell['ours'] / 1e6:,.0f}"
            both = (f"{ratios[name, batch, flag]:.2f}x" for flag in (False, True))
            report.row(name, batch, report.micros(cell["ours"]), speed, *both)
    print()
    report.mean_verdict("Parsing alone", (r for key, r in ratios.items() if not key[2]), 3.0)


if __name__ == "__main__":
    main()
