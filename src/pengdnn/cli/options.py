"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A SavedModel folder.")]
Inputs = Annotated[
    Path | None,
    typer.Option(
        metavar="REQUEST.npz",
        help="One request, keyed by the signature's inputs. By default one is made up.",
    ),
]
Json = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the report as JSON.")]
