"""The commands that write a bundle."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pengdnn.bundle import export as bundles
from pengdnn.bundle.manifest import read_manifest
from pengdnn.bundle.sample import sample_file
from pengdnn.cli import output, reports
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import (
    MODEL_HELP,
    Json,
    Labels,
    ManyInputs,
    MaxError,
    Model,
    Precision,
    Targets,
    target_names,
)
from pengdnn.errors import PengDNNError
from pengdnn.folders import check_destination
from pengdnn.precision.gate import limit_for
from pengdnn.requests.labels import read_labels
from pengdnn.targets import target_named

_Out = Annotated[Path, typer.Option("--out", "-o", metavar="BUNDLE", help="The folder to create.")]


def export(
    model: Model,
    out: _Out,
    inputs: ManyInputs = None,
    signature: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the first that the inputs fit.")
    ] = None,
    target: Targets = None,
    precision: Precision = "f32",
    max_error: MaxError = None,
    labels: Labels = None,
    json: Json = None,
) -> None:
    """Write a SavedModel as a bundle that needs no framework, checked against the source."""
    (model,) = chosen_versions(model)
    output.check_writable(json, model)
    check_destination(out, model)
    gate = limit_for(precision, max_error, has_requests=bool(inputs), has_labels=bool(labels))
    targets = list(map(target_named, target_names(target)))
    settings = bundles.Settings(targets, precision, gate, read_labels(labels))
    with output.progress() as progress:
        progress("Reading the model: importing TensorFlow")
        from pengdnn.bridges.tensorflow.export import opened

        with opened(model, signature, inputs or (), progress) as (whole, source):
            report = bundles.export(whole, source, out, settings, progress)
    _show(report, out, shows_changes=bool(gate or labels))
    output.write_json(json, asdict(report))


def refresh(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="The one whose code is kept.")],
    model: Annotated[Path, typer.Option("--from", metavar="MODEL", help=MODEL_HELP)],
    out: _Out,
    inputs: ManyInputs = None,
    json: Json = None,
) -> None:
    """Write a bundle with a retrained model's weights, checked, and without compiling."""
    bundle, model = chosen_versions(bundle, model)
    output.check_writable(json, model, bundle)
    check_destination(out, model, bundle)
    old = read_manifest(bundle)
    if old.framework != "TensorFlow":
        raise PengDNNError(f"{bundle} is from {old.framework}; use pengdnn.torch.refresh")
    files = inputs or [sample_file(bundle)]
    with output.progress() as progress:
        progress("Reading the model: importing TensorFlow")
        from pengdnn.bridges.tensorflow.export import opened

        with opened(model, old.signature, files, progress) as (whole, source):
            report = bundles.refresh(bundle, whole, source, out, progress)
    output.say(f"Checked on {', '.join(map(str, files))}.")
    _show(report, out, shows_changes=bool(old.max_error))
    output.write_json(json, asdict(report))


def _show(report: bundles.BundleReport, out: Path, shows_changes: bool) -> None:
    reports.show_targets(report.targets)
    reports.show_parts(report.parts)
    if shows_changes:
        reports.show_changes(report.outputs)
    for note in report.notes:
        output.say(note)
    output.say(f"Largest error: {report.max_abs_error:.2g}")
    reports.show_latency(report.latency_rows, report.latency_before_us, report.latency_after_us)
    reports.show_batching(report.not_batched_because)
    output.say(
        f"Wrote {out}, of {report.bytes / 1e6:,.2f} MB, for `pengdnn serve` or pengdnn.load."
    )
