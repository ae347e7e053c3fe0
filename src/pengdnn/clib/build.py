"""Compiles the programs and the C++, side by side, and links them."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pengdnn import native
from pengdnn.clib.programs import programs
from pengdnn.clib.routines import routines
from pengdnn.compiler import compile_graph
from pengdnn.errors import PengDNNError
from pengdnn.jit import cache
from pengdnn.targets import TARGETS, Target, available_cpus, baseline_of, host_target

_HOST = native.SOURCES / "hosts/clib"
_FLAGS = ["-std=c++17", "-O2", "-fPIC", "-DNDEBUG", f"-I{native.SOURCES}"]
_EXPORTS = "PENGDNN_1 { global: pengdnn_*; local: *; };"
_SONAME = "libpengdnn.so.1"


def build_library(
    folder: Path, targets: Sequence[Target] = (), progress: Callable[[str], None] = lambda _: None
) -> list[Target]:
    """Gives the targets that it holds: by default, all of this machine's architecture."""
    targets = targets or [t for t in TARGETS.values() if t.arch == host_target().arch]
    targets = list(dict.fromkeys([*targets, *map(baseline_of, targets)]))
    if len({target.arch for target in targets}) > 1:
        raise PengDNNError("one library cannot hold both x86-64 and AArch64 targets")
    compiler = _compiler_for(targets[0].arch)
    for part in "include", "lib":
        (folder / part).mkdir(parents=True, exist_ok=True)

    sources = [*sorted(native.SOURCES.glob("runtime/*.cc")), *sorted(_HOST.glob("*.cc"))]
    # Beside its destination, so that a rename replaces a library that is in use.
    with (
        tempfile.TemporaryDirectory(dir=folder / "lib") as name,
        ThreadPoolExecutor(max(available_cpus() - 1, 1)) as pool,
    ):
        work = Path(name)
        objects = pool.map(lambda source: _compile(compiler, source, work), sources)
        (work / "programs.s").write_text("\n".join(_store_programs(targets, work, progress)))
        (work / "exports").write_text(_EXPORTS)
        progress("Linking")
        options = f"-Wl,-soname,{_SONAME},--version-script,exports,-z,defs,-z,noexecstack"
        _run(compiler, "-shared", "-pthread", options, *objects, "programs.s", "-o", "lib", at=work)
        (work / "link").symlink_to(_SONAME)
        (work / "lib").replace(folder / "lib" / _SONAME)
        (work / "link").replace(folder / "lib/libpengdnn.so")
        shutil.copy2(_HOST / "pengdnn.h", work)  # With its time, or callers would all recompile.
        shutil.move(work / "pengdnn.h", folder / "include/pengdnn.h")
    return targets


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
    for name, forms, variant in programs(target):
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
