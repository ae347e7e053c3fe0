"""Compiles the programs and the C++, side by side, and links them."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from pengdnn import native
from pengdnn.clib import cells, images, lines, products
from pengdnn.clib.routines import routines
from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.jit import cache
from pengdnn.targets import TARGETS, Target, available_cpus, host_target, with_baselines

_HOST = native.SOURCES / "hosts/clib"
_FLAGS = ["-std=c++17", "-O2", "-fPIC", "-DNDEBUG", f"-I{native.SOURCES}"]
_EXPORTS = "PENGDNN_1 { global: pengdnn_*; local: *; };"


def build_library(
    folder: Path, targets: Sequence[Target] = (), progress: Callable[[str], None] = lambda _: None
) -> list[Target]:
    """Gives the targets that it holds: by default, all of this machine's architecture."""
    targets = targets or [t for t in TARGETS.values() if t.arch == host_target().arch]
    targets = with_baselines(targets)
    if len({target.arch for target in targets}) > 1:
        raise PengDNNError("one library cannot hold both x86-64 and AArch64 targets")
    compiler = _compiler_for(targets[0].arch)
    sources = [*sorted(native.SOURCES.glob("runtime/*.cc")), *sorted(_HOST.glob("*.cc"))]
    with _building(folder, compiler, sources, _HOST / "pengdnn.h") as work:
        (work / "programs.s").write_text("\n".join(_store_programs(targets, work, progress)))
        progress("Linking")
    return targets


def build_bundle_library(folder: Path) -> None:
    """For whatever architecture CXX compiles for. It holds no kernels: bundles bring their own."""
    parts = "runtime/*.cc", "features/*.cc", "hosts/pool.cc", "hosts/bundle/*.cc"
    sources = [source for part in parts for source in sorted(native.SOURCES.glob(part))]
    header = native.SOURCES / "hosts/bundle/pengdnn_bundle.h"
    with _building(folder, _compiler_for(""), sources, header):
        pass


@contextmanager
def _building(
    folder: Path, compiler: list[str], sources: list[Path], header: Path
) -> Iterator[Path]:
    """Of the library that is named after the header. Yields a folder for assembly to link too."""
    for part in "include", "lib":
        (folder / part).mkdir(parents=True, exist_ok=True)
    soname = f"lib{header.stem}.so.1"
    # Beside its destination, so that a rename replaces a library that is in use.
    with (
        tempfile.TemporaryDirectory(dir=folder / "lib") as name,
        ThreadPoolExecutor(available_cpus()) as pool,
    ):
        work = Path(name)
        objects = pool.map(lambda source: _compile(compiler, source, work), sources)
        yield work
        (work / "exports").write_text(_EXPORTS)
        options = f"-Wl,-soname,{soname},--version-script,exports,-z,defs,-z,noexecstack"
        inputs = [*objects, *(Path(file.name) for file in work.glob("*.s"))]
        _run(compiler, "-shared", "-pthread", options, *inputs, "-o", "lib", at=work)
        (work / "link").symlink_to(soname)
        (work / "lib").replace(folder / "lib" / soname)
        (work / "link").replace(folder / "lib" / Path(soname).stem)
        shutil.copy2(header, work)  # With its time, or callers would all recompile.
        shutil.move(work / header.name, folder / "include" / header.name)


def _store_programs(
    targets: Sequence[Target], work: Path, progress: Callable[[str], None]
) -> Iterator[str]:
    """Writes each program to a file, and gives assembly for the table that catalogue.cc reads."""
    yield from (".section .data.rel.ro", ".balign 8", ".globl stored_programs", "stored_programs:")
    number = 0
    for target in targets:
        progress(f"Compiling the kernels: for {target.name}")
        for name, stored in _compiled(target):
            number += 1
            (work / f"{number}.program").write_bytes(stored)
            yield from (".quad 1f, 2f, 3f", ".pushsection .rodata", f'1: .asciz "{name}"')
            yield from (f'2: .incbin "{number}.program"', "3: .popsection")
    yield ".quad 0, 0, 0\n"


def _compiled(target: Target) -> Iterator[tuple[str, bytes]]:
    yield "routines#0", routines(target)
    for family in lines, products, images, cells:
        for name, forms, variant in family.programs(target):
            for number, describe in enumerate(forms):
                yield f"{name}#{number}", compile_graph(describe(), variant)


def _compiler_for(arch: str) -> list[str]:
    words = shlex.split(os.environ.get("CXX") or "c++")
    if not (program := shutil.which(words[0])):
        raise PengDNNError(f"the C++ compiler {words[0]!r} was not found. Install g++, or set CXX")
    compiler = [str(Path(program).absolute()), *words[1:]]
    machine = _run(compiler, "-dumpmachine").strip()
    if not machine.startswith(arch):
        raise PengDNNError(
            f"{words[0]} compiles for {machine}, but the targets are {arch}. "
            f"Set CXX to a cross compiler, such as {arch}-linux-gnu-g++"
        )
    return compiler


def _compile(compiler: list[str], source: Path, work: Path) -> Path:
    def object_code() -> bytes:
        _run(compiler, *_FLAGS, "-c", source, "-o", output)
        return output.read_bytes()

    output = (work / f"{source.parent.name}-{source.stem}.o").absolute()
    expanded = _run(compiler, *_FLAGS, "-E", "-P", source)
    key = f"{compiler} {_run(compiler, '--version')} {_FLAGS[:-1]} {expanded}"
    output.write_bytes(cache.cached(key, object_code))
    return output


def _run(compiler: list[str], *arguments: str | Path, at: Path | None = None) -> str:
    result = subprocess.run(
        [*compiler, *arguments], cwd=at, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        raise PengDNNError(f"{compiler[0]} could not build the library:\n{result.stderr[-2000:]}")
    return result.stdout
