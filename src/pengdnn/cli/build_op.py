from pathlib import Path
from typing import Annotated

import typer

from pengdnn.cli import output
from pengdnn.cli.quiet import quiet


def build_op(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write to.")
    ],
) -> None:
    """Write the TensorFlow op's library, for hosts with no compiler or no Python."""
    out.mkdir(parents=True, exist_ok=True)
    with quiet():
        from pengdnn.bridges.tensorflow import op_library

    library, package = out / op_library.FILE_NAME, out / "bazel" / "pengdnn"
    output.replace_file(library, op_library.library())
    for name, content in op_library.bazel_package().items():
        output.replace_file(package / name, content)
    output.say(f"Wrote {library}, for {op_library.HOST} only.")
    output.say(f"Wrote {package}, the same op as a Bazel package for TensorFlow Serving.")
