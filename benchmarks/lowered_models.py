"""Lower precision: accuracy and size on MovieLens, and speed over our own f32 on one thread.

python -m benchmarks.lowered_models MOVIELENS_FOLDER MODELS_FOLDER [NAME ...]
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import report
from benchmarks.processes import in_fresh_process

PRECISIONS = ("bf16", "f16", "int8")
MOST_AUC_LOST = 0.001


def accuracy(folder: Path, scratch: Path) -> None:
    """The gate and the calibration see training rows only."""
    import pengdnn.tensorflow
    from pengdnn.bridges.tensorflow.check.recheck import recheck
    from pengdnn.log import verbose

    source, held_out = folder / "movielens", [folder / "held_out.npz"]
    columns = "Kept in f32", "Tables smaller", "Largest change", "Rank correlation"
    report.header("MovieLens", *columns, "AUC before", "AUC after")
    for precision in PRECISIONS:
        parts = pengdnn.tensorflow.optimize(
            source, scratch / precision, inputs=folder / "calibration.npz", precision=precision
        ).parts
        tables = [part for part in parts if part.kind == "table"]
        smaller = sum(t.bytes_before for t in tables) / sum(t.bytes_after for t in tables)
        labels = folder / "held_out_labels.npy"
        change = recheck(source, scratch / precision, held_out, labels, 1, verbose).outputs[0]
        report.row(
            *(
                precision,
                f"{sum(bool(p.reason) for p in parts)} of {len(parts)}",
                f"{smaller:.2f}x",
            ),
            *(f"{change.max_abs_error:.2g}", f"{change.rank_correlation:.6f}"),
            *(f"{change.auc_before:.5f}", f"{change.auc_after:.5f}"),
        )
    lost = change.auc_before - change.auc_after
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
        report.header(f"{name}, batch", "f32, µs", *(f"{each} over f32" for each in PRECISIONS))
        ratios = {}
        for batch, request in model.requests.items():
            loops = {
                key: looped(s.bind(catalogue.SIGNATURE, request)) for key, s in servers.items()
            }
            seconds = interleaved(loops)
            ratios[batch] = {each: seconds["f32"] / seconds[each] for each in PRECISIONS}
            report.row(
                batch, report.micros(seconds["f32"]), *(f"{r:.2f}x" for r in ratios[batch].values())
            )
    print("", *notes, sep="\n")
    if name == "wdl":
        best = max(PRECISIONS, key=ratios[1].__getitem__)
        report.verdict(f"{best} on wdl at batch 1", ratios[1][best], 1.5)
        report.verdict(f"{best} on wdl at batch 256", ratios[256][best], 1.0)


def measure(movielens: str, models: str, *names: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        accuracy(Path(movielens), Path(scratch))
        for name in names or ["wdl"]:
            speed(Path(models), name, Path(scratch))


if __name__ == "__main__":
    in_fresh_process(measure, *sys.argv[1:])
