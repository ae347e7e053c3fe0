from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pengdnn.bundle.manifest import is_bundle
from pengdnn.bundle.model import load
from pengdnn.bundle.sample import first_request, sample_file
from pengdnn.cli import output
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import ANY_MODEL_HELP, Inputs, Json
from pengdnn.errors import PengDNNError
from pengdnn.measure import operators as suite
from pengdnn.measure.load import measure_under_load
from pengdnn.ops.programs import target
from pengdnn.threads import set_num_threads


def bench(
    model: Annotated[Path | None, typer.Argument(help=ANY_MODEL_HELP)] = None,
    other: Annotated[Path | None, typer.Argument(help="A second one to compare with.")] = None,
    inputs: Inputs = None,
    threads: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Threads for one request. Default: all.")
    ] = None,
    clients: Annotated[int, typer.Option(min=1, max=4096, help="Concurrent callers.")] = 1,
    operators: Annotated[
        bool, typer.Option("--operators", help="Time the kernels beside installed peers instead.")
    ] = False,
    json: Json = None,
) -> None:
    """Time one SavedModel or bundle, or two in turns, or the kernels."""
    folders = [folder for folder in (model, other) if folder]
    output.check_writable(json, *folders)
    if operators:
        if model or inputs or threads not in (None, 1) or clients != 1:
            raise PengDNNError("--operators runs on one thread, and takes no model or request")
        output.write_json(json, _operators())
    elif model:
        output.write_json(json, _models(folders, inputs, threads, clients))
    else:
        raise PengDNNError("name a SavedModel folder or a bundle, or pass --operators")


def _models(folders: list[Path], inputs: Path | None, threads: int | None, clients: int) -> object:
    folders = chosen_versions(*folders)
    bundles = list(filter(is_bundle, folders))
    inputs = inputs or (sample_file(bundles[0]) if bundles else None)
    with output.progress() as progress, ExitStack() as stack:
        progress("Measuring")
        calls = [_call_of(bundle, inputs, threads) for bundle in bundles if inputs]
        if saved := [folder for folder in folders if folder not in bundles]:
            from pengdnn.bridges.tensorflow.measure.bench import calls_of

            theirs = stack.enter_context(calls_of(saved, inputs, threads, clients))
            calls = theirs + calls if folders[0] in saved else calls + theirs
        results = list(zip(folders, measure_under_load(calls, clients), strict=True))
    first = results[0][1].median_us
    output.table(
        ("Model", "Median us", "p99 us", "Requests/s", "Speed-up"),
        [
            (folder, *(f"{n:,.0f}" for n in asdict(m).values()), f"{first / m.median_us:.2f}x")
            for folder, m in results
        ],
    )
    return [{"model": str(folder), **asdict(m)} for folder, m in results]


def _call_of(bundle: Path, inputs: Path, threads: int | None) -> Callable[[], object]:
    if threads:
        set_num_threads(threads)
    model, request = load(bundle), first_request(bundle, inputs)
    try:
        model(request)
    except (ValueError, IndexError) as error:
        raise PengDNNError(f"{bundle} rejects the request: {error}") from error
    return partial(model, request)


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
