"""Runs the C++ tests in tests/native, each in a process and a folder of its own."""

import os
import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

from pengdnn.compiler import compile_graph
from pengdnn.ir import Builder
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import Section
from pengdnn.jit.size import symbol
from pengdnn.native import SOURCES
from pengdnn.targets import TARGETS
from support.phases import phases_program

COMPILER = shlex.split(os.environ.get("CXX") or "c++")
TEST_SOURCES = sorted((Path(__file__).parents[1] / "native").glob("*.cc"))
TEST_NAMES = [
    name for file in TEST_SOURCES for name in re.findall(r"^TEST\((\w+)\)", file.read_text(), re.M)
]


@cache
def sample_program(target):
    build = Builder()
    graph = build.graph(build.apply("relu", build.input("x", DType.F32, (8,))))
    return compile_graph(graph, TARGETS[target])


@cache
def model_program(target):
    build = Builder()
    table = build.input("table", DType.F32, (50, 16), is_weight=True)
    weights = build.input("weights", DType.F32, (16, 256), is_weight=True)
    rows = build.gather(table, build.input("ids", DType.I64, (symbol("batch"),)))
    return compile_graph(build.graph(build.matmul(rows, weights)), TARGETS[target])


def build_tests(folder, flags=()):
    """For this machine."""
    sources = [*SOURCES.glob("runtime/*.cc"), SOURCES / "hosts/pool.cc", *TEST_SOURCES]
    flags = ["-std=c++17", "-O1", "-pthread", f"-I{SOURCES}", *flags]
    subprocess.run([*COMPILER, *flags, *sources, "-o", folder / "runtime_tests"], check=True)
    return folder / "runtime_tests"


def run_test(command, name, folder):
    """The loader's tests read the compiler's real output, from files named after the targets."""
    for target in TARGETS:
        (folder / target).write_bytes(sample_program(target))
    for target in "avx2", "neon":
        (folder / f"model-{target}").write_bytes(model_program(target))
    (folder / "phases").write_bytes(phases_program("avx2"))
    (folder / "phases-neon").write_bytes(phases_program("neon"))
    for file, is_required in ("optional-section", False), ("required-section", True):
        section = Section("novelty", is_required, b"odd")
        (folder / file).write_bytes(phases_program("avx2", section, calls=False))
    process = subprocess.run(
        [*command, name], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
