from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pengdnn.cli import output
from pengdnn.cli.explain import show_plan
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import Json, Labels, ManyInputs, Model
from pengdnn.cli.verify import show_changes

if TYPE_CHECKING:
    from pengdnn.bridges.tensorflow.optimizer import Report

_TARGET_STATES = {True: "verified here", False: "not verified, as this CPU cannot run it"}


def optimize(
    model: Model,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder to create.")],
    inputs: ManyInputs = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="The CPUs to serve on. Default: this one."),
    ] = None,
    precision: Annotated[
        str, typer.Option(metavar="f32|bf16|f16|int8", help="For tables and dense weights.")
    ] = "f32",
    max_error: Annotated[
        float | None,
        typer.Option(help="The most that a lower precision may change a score. Default: 0.01."),
    ] = None,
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

        names = [] if target is None else [name.strip() for name in target.split(",")]
        options = optimizer.Options(inputs or (), names, precision, max_error, labels)
        report = optimizer.optimize(model, out, options, progress)

    show_plan(report.fused, report.left, report.nodes_before, report.nodes_after, everything=False)
    for name, reason in report.skipped_signatures.items():
        output.say(f"Signature {name!r} was not optimized: {reason}")
    for is_verified, state in _TARGET_STATES.items():
        if names := [name for name in report.targets if report.targets[name] == is_verified]:
            output.say(f"{output.listed('Target', names)}: {state}")
    if report.parts:
        _show_parts(report)
    if report.parts or labels:
        show_changes(report.outputs)
    for note in report.notes:
        output.say(note)
    output.say(f"Largest error: {report.max_abs_error:.2g}")
    if (before := report.latency_before_us) and (after := report.latency_after_us):
        output.say(
            f"Latency at batch {report.latency_rows}: {before:,.0f} us before, "
            f"{after:,.0f} us after ({before / after:.2f}x)"
        )
    output.say(f"Wrote {out}. To load it, first import pengdnn.tensorflow.")
    if paths.is_misread(out.absolute()):
        output.say(
            "TensorFlow misreads brackets and backslashes, so load it by a path without any."
        )
    output.write_json(json, asdict(report))


def _show_parts(report: "Report") -> None:
    def sizes(before: int, after: int) -> str:
        return f"{before / 1e6:,.2f} MB before, {after / 1e6:,.2f} MB after ({before / after:.2f}x)"

    for kind, title in ("table", "Tables"), ("layer", "Packed layers"):
        if parts := [part for part in report.parts if part.kind == kind]:
            forms = Counter(
                f"in {part.precision}{' with activations' * part.int8_activations}"
                for part in parts
            )
            totals = sum(p.bytes_before for p in parts), sum(p.bytes_after for p in parts)
            output.say(f"{title}: {output.counted(forms)}. {sizes(*totals)}")
    if kept := [(p.name, "x".join(map(str, p.shape)), p.reason) for p in report.parts if p.reason]:
        output.table(("Kept in f32", "Shape", "Reason"), kept)
    output.say(f"Size on disk: {sizes(report.bytes_before, report.bytes_after)}")
