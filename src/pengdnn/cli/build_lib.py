from pathlib import Path
from typing import Annotated

import typer

from pengdnn.cli import output
from pengdnn.clib import build_library
from pengdnn.targets import target_named


def build_lib(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="Where to put include/ and lib/.")
    ],
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="The CPUs to run on. Default: this architecture's."),
    ] = None,
) -> None:
    """Build libpengdnn.so and its header, which need neither Python nor LLVM."""
    names = [] if target is None else target.split(",")
    with output.progress() as progress:
        targets = build_library(out, [target_named(name.strip()) for name in names], progress)
    output.say(f"Targets: {', '.join(target.name for target in targets)}")
    output.say(f"Wrote {out / 'include/pengdnn.h'} and {out / 'lib/libpengdnn.so'}.")
