"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

MODEL_HELP = "A SavedModel folder, or a folder of numbered versions."
Model = Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
ANY_MODEL_HELP = "A SavedModel or a bundle, or a folder of numbered versions."
AnyModel = Annotated[Path, typer.Argument(metavar="MODEL", help=ANY_MODEL_HELP)]
Targets = Annotated[
    str | None,
    typer.Option(
        metavar="NAME,...",
        help="The CPUs to serve on, as names or tuning records. Default: this one.",
    ),
]
Precision = Annotated[
    str, typer.Option(metavar="f32|bf16|f16|int8|int4", help="For tables and dense weights.")
]
MaxError = Annotated[
    float | None,
    typer.Option(help="The most that a lower precision may change a score. Default: 0.01."),
]
_FORMATS = ".npz, REST .json, .jsonl, .csv, .parquet, or TFRecords of examples or logs"
Inputs = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help=f"A request: {_FORMATS}. By default one is made up."),
]
ManyInputs = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help=f"Requests: {_FORMATS}. It can be repeated."),
]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A 0 or 1 for each row of the inputs, to report the AUC."),
]
Json = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as JSON.")]


def target_names(option: str | None) -> list[str]:
    return [] if option is None else [name.strip() for name in option.split(",")]
