"""Console output. Names from a model are printed as text, and never read as markup or escapes."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from pengdnn.cli.quiet import quiet
from pengdnn.errors import PengDNNError


def plain(content: object) -> Text:
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(content)))


def say(line: str = "") -> None:
    Console().print(plain(line), soft_wrap=True)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(box=None, pad_edge=False, show_header=any(columns))
    for column in columns:
        grid.add_column(column, overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    console = Console()
    Console(width=None if console.is_terminal else 200).print(grid)


def listed(noun: str, names: Sequence[object]) -> str:
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(map(str, names))}"


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A step is "Phase" or "Phase: detail". A terminal gets a spinner, and a log each phase once.

    Nothing else is logged meanwhile.
    """
    with quiet():
        console, phases = Console(stderr=True), set()

        def log(step: str) -> None:
            if (phase := step.partition(": ")[0]) not in phases:
                phases.add(phase)
                console.print(plain(f"{phase} ..."), soft_wrap=True)

        if not console.is_terminal:
            yield log
            return
        with console.status("") as status:
            yield lambda step: status.update(plain(step))


def check_writable(path: Path | None, *models: Path) -> None:
    """Refuses a bad path before the work starts, so that a typing slip does not lose its result."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise PengDNNError(f"cannot write {path}: it must be a file in a folder that exists")
    if path and any(path.resolve().is_relative_to(model.resolve()) for model in models):
        raise PengDNNError(f"{path} is inside the source model, which is never changed")


def write_json(path: Path | None, content: object) -> None:
    if path:
        path.write_text(json.dumps(content, indent=2) + "\n")


def replace_file(path: Path, content: bytes) -> None:
    """Writes by renaming, as overwriting a library would crash a server that has it mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pengdnn-", dir=path.parent) as hidden:
        Path(hidden, path.name).write_bytes(content)
        Path(hidden, path.name).replace(path)
