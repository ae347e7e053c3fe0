from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pengdnn.bundle.manifest import is_bundle, read_manifest
from pengdnn.bundle.recheck import against_source, against_stored_answers
from pengdnn.bundle.sample import sample_file
from pengdnn.cli import output, reports
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import AnyModel, Json, Labels, ManyInputs
from pengdnn.errors import PengDNNError
from pengdnn.precision.accuracy import Recheck
from pengdnn.precision.gate import check_limit
from pengdnn.requests.labels import read_labels
from pengdnn.targets import cpu_name


def verify(
    model: AnyModel,
    optimized: Annotated[
        Path | None, typer.Argument(metavar="OPTIMIZED", help="Its optimized copy or its bundle.")
    ] = None,
    inputs: ManyInputs = None,
    max_error: Annotated[
        float | None,
        typer.Option(help="The most that a score may differ. Default: as when it was optimized."),
    ] = None,
    labels: Labels = None,
    json: Json = None,
) -> None:
    """Check an optimized model or a bundle against its source, on your requests and on this CPU.

    A bundle alone is checked for damage, and against the answers that it stores.
    """
    check_limit(max_error)
    folders = [model, optimized] if optimized else [model]
    output.check_writable(json, *folders)
    source, *copies = chosen_versions(*folders)
    if copies:
        result = _compared(source, copies[0], inputs or (), labels, max_error)
    elif is_bundle(source) and not (inputs or labels):
        result = against_stored_answers(source, max_error)
    else:
        raise PengDNNError("name the source model, and then its optimized copy or its bundle")

    reports.show_changes(result.outputs)
    for name, count in result.requests.items():
        state = f"checked on {count} request{'s' * (count > 1)}"
        output.say(f"Signature {name!r}: {state if count else 'not checked, as no request fits'}")
    limit = f"{result.max_error:g}" if result.max_error else "float32's rounding"
    for note in result.notes:
        output.say(note)
    output.say(f"Largest error: {result.max_abs_error:.2g}")
    output.say(f"The models agree within {limit} on this {cpu_name()}.")
    output.write_json(json, asdict(result))


def _compared(
    model: Path,
    copy: Path,
    inputs: Sequence[Path],
    labels: Path | None,
    max_error: float | None,
) -> Recheck:
    if not inputs and not is_bundle(copy):
        raise PengDNNError("pass the requests to check with --inputs")
    if model.resolve() == copy.resolve():
        raise PengDNNError(f"both models are {model}; name the source's own folder first")
    with output.progress() as progress:
        progress("Reading the models")
        from pengdnn.bridges.tensorflow.check.recheck import recheck
        from pengdnn.bridges.tensorflow.export import opened

        if not is_bundle(copy):
            return recheck(model, copy, inputs, labels, max_error, progress)
        manifest, truth = read_manifest(copy), read_labels(labels)
        with opened(model, manifest.signature, inputs or [sample_file(copy)], progress) as sides:
            return against_source(copy, *sides, truth, max_error)
