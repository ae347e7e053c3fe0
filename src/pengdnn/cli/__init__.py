"""The `pengdnn` command: arguments in, reports out."""

import sys

import typer

from pengdnn.cli import (
    bench,
    build_lib,
    build_op,
    explain,
    export,
    info,
    kernel,
    optimize,
    serve,
    tune,
    verify,
)
from pengdnn.errors import PengDNNError

app = typer.Typer(
    help="JIT-compiled CPU kernels for ranking models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(optimize.optimize, export.export, export.refresh, serve.serve),
    *(verify.verify, build_op.build_op, build_lib.build_lib),
    *(explain.explain, bench.bench, tune.tune, kernel.kernel, info.info),
):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="pengdnn")
    except (PengDNNError, OSError) as error:
        sys.exit(f"pengdnn: error: {error}")
