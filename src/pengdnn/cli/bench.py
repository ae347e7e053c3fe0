from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pengdnn.cli import output
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import MODEL_HELP, Inputs, Json
from pengdnn.errors import PengDNNError
from pengdnn.measure import operators as suite
from pengdnn.ops.programs import target


def bench(
    model: Annotated[Path | None, typer.Argument(help=MODEL_HELP)] = None,
    other: Annotated[Path | None, typer.Argument(help="A second one to compare with.")] = None,
    inputs: Inputs = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Intra-op threads. Default: TensorFlow's.")
    ] = None,
    clients: Annotated[int, typer.Option(min=1, max=4096, help="Concurrent callers.")] = 1,
    operators: Annotated[
        bool, typer.Option("--operators", help="Time the kernels beside installed peers instead.")
    ] = False,
    json: Json = None,
) -> None:
    """Time one SavedModel, or two in turns, or the kernels."""
    folders = [folder for folder in (model, other) if folder]
    output.check_writable(json, *folders)
    if operators:
        if model or inputs or threads not in (None, 1) or clients != 1:
            raise PengDNNError("--operators runs on one thread, and takes no model or request")
        output.write_json(json, _operators())
    elif model:
        output.write_json(json, _models(folders, inputs, threads, clients))
    else:
        raise PengDNNError("name a SavedModel folder, or pass --operators")


def _models(folders: list[Path], inputs: Path | None, threads: int | None, clients: int) -> object:
    folders = chosen_versions(*folders)
    with output.progress() as progress:
        progress("Measuring")
        from pengdnn.bridges.tensorflow.measure import bench

        results = list(zip(folders, bench.bench(folders, inputs, threads, clients), strict=True))
    first = results[0][1].median_us
    output.table(
        ("Model", "Median us", "p99 us", "Requests/s", "Speed-up"),
        [
            (folder, *(f"{n:,.0f}" for n in asdict(m).values()), f"{first / m.median_us:.2f}x")
            for folder, m in results
        ],
    )
    return [{"model": str(folder), **asdict(m)} for folder, m in results]


def _operators() -> object:
    with output.progress() as progress:
        results = list(suite.run_suite(lambda problem: progress(f"Measuring: {problem}")))
    peak = max(result.peak_gflops for result in results)
    output.say(f"Target {target().name}, one thread, measured FMA peak {peak:.1f} GFLOP/s")
    peers = [name for name in results[0].microseconds if name != "pengdnn"]
    output.table(
        ("Problem", "pengdnn us", "Of peak", *(f"Speed-up on {peer}" for peer in peers)),
        [
            (
                result.problem,
                f"{result.microseconds['pengdnn']:,.2f}",
                f"{result.share_of_peak:.0%}" if result.share_of_peak else "",
                *(f"{result.microseconds[p] / result.microseconds['pengdnn']:.2f}x" for p in peers),
            )
            for result in results
        ],
    )
    return {"target": target().name, "peak_gflops": peak, "problems": list(map(asdict, results))}
