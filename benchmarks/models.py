"""Whole models on one thread, against stock TensorFlow and against the fastest peer in each cell.

    python -m benchmarks.models FOLDER [NAME ...]

It times the optimized model in a session, and the bundle in `pengdnn.load`. All rivals take turns
in one process. It runs once with TensorFlow's oneDNN off and once with it on, and each cell keeps
the run that is worse for us. The README's chart is left in FOLDER.
"""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import chart, report
from benchmarks.processes import with_onednn_off_and_on

FIRST_THREE = ("coarse", "wdl", "deepfm")


@dataclass(frozen=True)
class Cell:
    seconds: dict[str, float]
    limit: float
    """The products that we compute, at the FMA peak."""
    optimize_seconds: float

    @property
    def best_peer(self) -> str:
        return min(
            (name for name in self.seconds if name not in ("us", "bundle")),
            key=self.seconds.__getitem__,
        )

    @property
    def over_stock(self) -> float:
        return self.seconds["stock"] / self.seconds["us"]

    @property
    def over_best(self) -> float:
        return self.seconds[self.best_peer] / self.seconds["us"]

    @property
    def bundle_over_best(self) -> float:
        return self.seconds[self.best_peer] / self.seconds["bundle"]


def _loaded(bundle: Path):
    """Unlike the peers, it takes and gives a dictionary on every call."""
    import pengdnn

    pengdnn.set_num_threads(1)
    model = pengdnn.load(bundle)
    return lambda request: partial(model, dict(request))


def measure(arguments: list[str]) -> dict[tuple[str, int], Cell]:
    import numpy as np

    from benchmarks import catalogue
    from benchmarks.peers import models as peers
    from pengdnn.bridges.tensorflow.measure.profile import request_flops
    from pengdnn.measure.peak import fma_loop
    from pengdnn.measure.timing import interleaved, looped
    from pengdnn.targets import host_target

    def agreeing(call, expected):
        results = reply.values() if isinstance(reply := call(), dict) else reply
        for actual, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
        return looped(call)

    cells, (peak, peak_flops) = {}, fma_loop(host_target())
    for model in catalogue.models(arguments):
        stock, ours = peers.session(model.stock), peers.session(model.optimized)
        expected = {batch: stock(request)() for batch, request in model.requests.items()}
        loops = {
            name: {b: agreeing(side(request), expected[b]) for b, request in model.requests.items()}
            for name, side in (("us", ours), ("bundle", _loaded(model.bundle)), ("stock", stock))
        }
        for name, load in peers.PEERS.items() if model.name in catalogue.NUMERIC else ():
            try:
                peer = load(model.stock)
                loops[name] = {b: agreeing(peer(r), expected[b]) for b, r in model.requests.items()}
            except Exception as error:
                reason = " ".join(str(error).split())[:150]
                print(f"{name} cannot serve {model.name}: {type(error).__name__}: {reason}")
        for batch, request in model.requests.items():
            seconds = interleaved(
                {n: by_batch[batch] for n, by_batch in loops.items()} | {"": peak}
            )
            limit = (
                request_flops(model.stock, catalogue.SIGNATURE, request)
                / peak_flops
                * seconds.pop("")
            )
            cells[model.name, batch] = Cell(seconds, limit, model.optimize_seconds)
    return cells


def main() -> None:
    runs = with_onednn_off_and_on(measure, sys.argv[1:])
    over_stock = {key: min(run[key].over_stock for run in runs) for key in runs[0]}
    cells = {key: min((run[key] for run in runs), key=lambda c: c.over_best) for key in runs[0]}

    alone = {key: min(run[key].bundle_over_best for run in runs) for key in runs[0]}
    report.header(
        "Model",
        "Batch",
        "Ours, µs",
        "Over stock",
        "Over best peer",
        "Best peer",
        "FMA limit / ours",
        "Bundle, µs",
        "Bundle over best peer",
    )
    for (name, batch), cell in cells.items():
        us = cell.seconds["us"]
        ratios = f"{over_stock[name, batch]:.2f}x", f"{cell.over_best:.2f}x"
        bundle = report.micros(cell.seconds["bundle"]), f"{alone[name, batch]:.2f}x"
        report.row(
            name,
            batch,
            report.micros(us),
            *ratios,
            cell.best_peer,
            f"{cell.limit / us:.0%}",
            *bundle,
        )
    print()
    for what, ratios, mean, worst in (
        (
            "coarse, wdl and deepfm over stock",
            [r for (n, _), r in over_stock.items() if n in FIRST_THREE],
            1.8,
            1.05,
        ),
        (
            "Numeric models over the best peer",
            [c.over_best for (n, _), c in cells.items() if n != "columns"],
            2.7,
            1.4,
        ),
        (
            "Bundles over the best peer",
            [r for (n, _), r in alone.items() if n != "columns"],
            3.0,
            1.3,
        ),
        (
            "The same at batch 1",
            [r for (n, b), r in alone.items() if n != "columns" and b == 1],
            5.0,
            1.3,
        ),
        ("columns over stock", [r for (n, _), r in over_stock.items() if n == "columns"], 5.0, 2.5),
    ):
        if ratios:
            report.mean_verdict(what, ratios, mean)
            report.verdict(f"{what}, worst cell", min(ratios), worst)
    slowest = max(cell.optimize_seconds for run in runs for cell in run.values())
    print(f"Slowest optimize, with its loads and checks: {slowest:.1f} s, target under 15 s")
    over_best = {key: cell.over_best for key, cell in cells.items()}
    panels = {"Over stock TensorFlow": over_stock, "Over the fastest peer in each cell": over_best}
    chart.draw(panels, Path(sys.argv[1]) / "models.svg")


if __name__ == "__main__":
    main()
