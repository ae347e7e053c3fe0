from pathlib import Path
from typing import Annotated

import typer

from pengdnn.cli import output
from pengdnn.cli.options import target_names
from pengdnn.clib import build_bundle_library, build_library
from pengdnn.errors import PengDNNError
from pengdnn.targets import target_named


def build_lib(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="Where to put include/ and lib/.")
    ],
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME,...", help="The CPUs to run on. Default: this architecture's."),
    ] = None,
    bundles: Annotated[
        bool, typer.Option("--bundles", help="Build libpengdnn_bundle.so, which runs bundles.")
    ] = False,
) -> None:
    """Build libpengdnn.so and its header, which need neither Python nor LLVM."""
    if bundles:
        if target:
            raise PengDNNError("--bundles takes no --target, as each bundle brings its own code")
        build_bundle_library(out)
        output.say(f"Wrote {out}/include/pengdnn_bundle.h and {out}/lib/libpengdnn_bundle.so.")
        return
    with output.progress() as progress:
        targets = build_library(out, [*map(target_named, target_names(target))], progress)
    output.say(f"Targets: {', '.join(target.name for target in targets)}")
    output.say(f"Wrote {out / 'include/pengdnn.h'} and {out / 'lib/libpengdnn.so'}.")
