"""Lower precision: accuracy and size on MovieLens, and speed over our own f32 on one thread.

python -m benchmarks.lowered_models MOVIELENS_FOLDER MODELS_FOLDER [NAME ...]
"""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import report
from benchmarks.processes import in_fresh_process

PRECISIONS = ("bf16", "f16", "int8", "int4")
# At batch 256, on a CPU that multiplies the type directly.
TARGETS = {"bf16": 1.5, "int8": 2.5}
TARGET_OVER_PEERS = 1.3
MOST_AUC_LOST = 0.001


def accuracy(folder: Path, scratch: Path) -> None:
    """The gate and the calibration see training rows only."""
    import pengdnn.tensorflow
    from pengdnn.bridges.tensorflow.check.recheck import recheck
    from pengdnn.log import verbose

    source, held_out = folder / "movielens", [folder / "held_out.npz"]
    columns = "Kept in f32", "Tables smaller", "Largest change", "Rank correlation"
    report.header("MovieLens", *columns, "AUC before", "AUC after")
    measured = {}
    for precision in PRECISIONS:
        parts = pengdnn.tensorflow.optimize(
            source, scratch / precision, inputs=folder / "calibration.npz", precision=precision
        ).parts
        tables = [part for part in parts if part.kind == "table"]
        smaller = sum(t.bytes_before for t in tables) / sum(t.bytes_after for t in tables)
        labels = folder / "held_out_labels.npy"
        change = recheck(source, scratch / precision, held_out, labels, 1, verbose).outputs[0]
        measured[precision] = change.auc_before - change.auc_after, smaller
        report.row(
            *(
                precision,
                f"{sum(bool(p.reason) for p in parts)} of {len(parts)}",
                f"{smaller:.2f}x",
            ),
            *(f"{change.max_abs_error:.2g}", f"{change.rank_correlation:.6f}"),
            *(f"{change.auc_before:.5f}", f"{change.auc_after:.5f}"),
        )
    lost, smaller = measured["int8"]
    verdict = "met" if lost <= MOST_AUC_LOST else "MISSED"
    print(f"\nAUC that int8 loses: {lost:.5f}, target at most {MOST_AUC_LOST}, {verdict}")
    report.verdict("int8 tables are smaller by", smaller, 3)


def speed(folder: Path, name: str, scratch: Path) -> None:
    import pengdnn.tensorflow
    from benchmarks import catalogue
    from pengdnn.bridges.tensorflow.model.serving import Server
    from pengdnn.measure.timing import interleaved, looped

    with catalogue.optimized_model(folder, name) as model, ExitStack() as stack:
        servers, notes = {"f32": stack.enter_context(Server(model.optimized, 1))}, []
        for precision in PRECISIONS:
            out, inputs = scratch / f"{name}-{precision}", folder / f"{name}.b256.npz"
            result = pengdnn.tensorflow.optimize(
                model.stock, out, inputs=inputs, precision=precision
            )
            servers[precision] = stack.enter_context(Server(out, 1))
            kept = f"{sum(bool(part.reason) for part in result.parts)} of {len(result.parts)}"
            notes.append(
                f"{precision}: largest change {result.max_abs_error:.2g}, {kept} kept in f32"
            )
        peers = peers_by_precision(model.stock)
        columns = [f"{p} over f32" for p in PRECISIONS] + [f"{p} over {peer}" for p, peer in peers]
        report.header(f"{name}, batch", "f32, µs", *columns)
        over_f32 = {}
        for batch, request in model.requests.items():
            calls = {key: s.bind(catalogue.SIGNATURE, request) for key, s in servers.items()}
            calls |= {key: peer(request) for key, peer in peers.items()}
            seconds = interleaved({key: looped(call) for key, call in calls.items()})
            over_f32[batch] = {each: seconds["f32"] / seconds[each] for each in PRECISIONS}
            over_peer = {key: seconds[key] / seconds[key[0]] for key in peers}
            ratios = (f"{ratio:.2f}x" for ratio in (over_f32[batch] | over_peer).values())
            report.row(batch, report.micros(seconds["f32"]), *ratios)
        for key in peers:
            change = abs(calls[key]()[0] - calls["f32"]()[0]).max()
            notes.append(f"{key[1]} in {key[0]}: largest change {change:.2g}")
    print("", *notes, sep="\n")
    if name == "wdl":
        best = max(PRECISIONS, key=over_f32[1].__getitem__)
        report.verdict(f"{best} on wdl at batch 1", over_f32[1][best], 1.5)
        report.verdict(f"{best} on wdl at batch 256", over_f32[256][best], 1.0)
    for precision in filter(is_native, TARGETS):
        what = f"{precision} on {name} at batch {batch}"
        report.verdict(what, over_f32[batch][precision], TARGETS[precision])
        least = min(ratio for (kind, _), ratio in over_peer.items() if kind == precision)
        report.verdict(f"{what}, over the best peer", least, TARGET_OVER_PEERS)


def is_native(precision: str) -> bool:
    from pengdnn.kernels.gemm import multiplier_for
    from pengdnn.precision.gate import PRECISIONS as TYPES
    from pengdnn.targets import host_target

    return multiplier_for(host_target(), TYPES[precision], TYPES[precision]).gain >= 2


def peers_by_precision(folder: Path) -> dict:
    """Each peer's own way to that precision without retraining, by (precision, name)."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from onnxruntime.quantization import quantize_dynamic

    from benchmarks.peers import models, runtimes

    plain, bytes_file = models.onnx_file(folder), folder.with_suffix(".int8.onnx")
    quantize_dynamic(plain, bytes_file, op_types_to_quantize=["MatMul", "Gemm"])
    peers = {("int8", "ORT"): runtimes.onnx_runtime(bytes_file)}
    if is_native("bf16"):
        peers["bf16", "OpenVINO"] = runtimes.openvino(folder, "bf16")
    return peers


def measure(movielens: str, models: str, *names: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(Path(movielens), Path(scratch))
        for name in names or ["wdl", "dcnv2"]:
            speed(Path(models), name, Path(scratch))


if __name__ == "__main__":
    in_fresh_process(measure, *sys.argv[1:])
