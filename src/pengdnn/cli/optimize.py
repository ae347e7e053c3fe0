from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pengdnn.cli import output, reports
from pengdnn.cli.explain import show_plan
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import (
    Json,
    Labels,
    ManyInputs,
    MaxError,
    Model,
    Precision,
    Targets,
    target_names,
)


def optimize(
    model: Model,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder to create.")],
    inputs: ManyInputs = None,
    target: Targets = None,
    precision: Precision = "f32",
    max_error: MaxError = None,
    labels: Labels = None,
    json: Json = None,
) -> None:
    """Write a faster copy of a SavedModel, checked against the source."""
    (model,) = chosen_versions(model)
    output.check_writable(json, model)
    with output.progress() as progress:
        progress("Reading the model: importing TensorFlow")
        from pengdnn.bridges.tensorflow import optimizer
        from pengdnn.bridges.tensorflow.model import paths

        options = optimizer.Options(
            inputs or (), target_names(target), precision, max_error, labels
        )
        report = optimizer.optimize(model, out, options, progress)

    show_plan(report.fused, report.left, report.nodes_before, report.nodes_after, everything=False)
    for name, reason in report.skipped_signatures.items():
        output.say(f"Signature {name!r} was not optimized: {reason}")
    reports.show_targets(report.targets)
    if report.parts:
        reports.show_parts(report.parts)
        output.say(f"Size on disk: {reports.sizes(report.bytes_before, report.bytes_after)}")
    if report.parts or labels:
        reports.show_changes(report.outputs)
    for note in report.notes:
        output.say(note)
    output.say(f"Largest error: {report.max_abs_error:.2g}")
    if (before := report.latency_before_us) and (after := report.latency_after_us):
        reports.show_latency(report.latency_rows, before, after)
    output.say(f"Wrote {out}. To load it, first import pengdnn.tensorflow.")
    if paths.is_misread(out.absolute()):
        output.say(
            "TensorFlow misreads brackets and backslashes, so load it by a path without any."
        )
    output.write_json(json, asdict(report))
