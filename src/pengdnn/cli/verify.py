from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pengdnn.cli import output
from pengdnn.cli.models import chosen_versions
from pengdnn.cli.options import Json, Labels, ManyInputs, Model
from pengdnn.errors import PengDNNError
from pengdnn.targets import cpu_name

if TYPE_CHECKING:
    from pengdnn.precision.accuracy import Change


def verify(
    model: Model,
    optimized: Annotated[Path, typer.Argument(metavar="OPTIMIZED", help="Its optimized copy.")],
    inputs: ManyInputs = None,
    max_error: Annotated[
        float | None,
        typer.Option(help="The most that a score may differ. Default: as when it was optimized."),
    ] = None,
    labels: Labels = None,
    json: Json = None,
) -> None:
    """Check an optimized model against its source, on your requests and on this CPU."""
    output.check_writable(json, model, optimized)
    if not inputs:
        raise PengDNNError("pass the requests to check with --inputs")
    model, optimized = chosen_versions(model, optimized)
    if model.resolve() == optimized.resolve():
        raise PengDNNError(f"both models are {model}; name the source's own folder first")
    with output.progress() as progress:
        progress("Reading the models")
        from pengdnn.bridges.tensorflow.check.recheck import recheck

        result = recheck(model, optimized, inputs, labels, max_error, progress)

    show_changes(result.outputs)
    for name, count in result.requests.items():
        state = f"checked on {count} request{'s' * (count > 1)}"
        output.say(f"Signature {name!r}: {state if count else 'not checked, as no request fits'}")
    limit = f"{result.max_error:g}" if result.max_error else "float32's rounding"
    for note in result.notes:
        output.say(note)
    output.say(f"Largest error: {result.max_abs_error:.2g}")
    output.say(f"The models agree within {limit} on this {cpu_name()}.")
    output.write_json(json, asdict(result))


def show_changes(changes: Sequence["Change"]) -> None:
    def number(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    has_auc = any(change.auc_before is not None for change in changes)
    columns = ("Signature", "Output", "Values", "Changed", "Largest change", "Rank correlation")
    output.table(
        (*columns, *("AUC before", "AUC after") * has_auc),
        [
            (
                *(c.signature, c.output, c.values, c.changed),
                *(number(c.max_abs_error, ".2g"), number(c.rank_correlation, ".6f")),
                *(number(c.auc_before, ".5f"), number(c.auc_after, ".5f")) * has_auc,
            )
            for c in changes
        ],
    )
