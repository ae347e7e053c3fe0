from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pengdnn.cli import output
from pengdnn.cli.explain import show_plan
from pengdnn.cli.options import Inputs, Json, Model


def optimize(
    model: Model,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder to create.")],
    inputs: Inputs = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="The CPUs to serve on. Default: this one."),
    ] = None,
    json: Json = None,
) -> None:
    """Write a faster copy of a SavedModel, checked against the source."""
    output.check_writable(json, model)
    with output.progress() as progress:
        progress("Importing TensorFlow")
        from pengdnn.bridges.tensorflow import optimizer

        names = [] if target is None else [name.strip() for name in target.split(",")]
        report = optimizer.optimize(model, out, inputs, names, progress)

    show_plan(report.fused, report.left, report.nodes_before, report.nodes_after, everything=False)
    for name, reason in report.skipped_signatures.items():
        output.say(f"Signature {name!r} was not optimized: {reason}")
    for name, verified in report.targets.items():
        state = "verified here" if verified else "not verified, as this CPU cannot run it"
        output.say(f"Target {name}: {state}")
    output.say(f"Largest error: {report.max_abs_error:.2g}")
    if (before := report.latency_before_us) and (after := report.latency_after_us):
        output.say(
            f"Latency: {before:,.0f} us before, {after:,.0f} us after ({before / after:.2f}x)"
        )
    output.say(f"Wrote {out}. To load it, first import pengdnn.tensorflow.")
    output.write_json(json, asdict(report))
