"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

MODEL_HELP = "A SavedModel folder, or a folder of numbered versions."
Model = Annotated[Path, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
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
