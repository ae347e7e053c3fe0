"""Runs the C++ tests in tests/native, each in a process and a folder of its own."""

import re
import subprocess
from functools import cache
from pathlib import Path

from pengdnn.graph import Builder, compile_graph
from pengdnn.jit.dtypes import DType
from pengdnn.targets import TARGETS

TEST_SOURCES = sorted((Path(__file__).parents[1] / "native").glob("*.cc"))
TEST_NAMES = [
    name for file in TEST_SOURCES for name in re.findall(r"^TEST\((\w+)\)", file.read_text(), re.M)
]


@cache
def sample_program(target):
    build = Builder()
    graph = build.graph(build.apply("relu", build.input("x", DType.F32, (8,))))
    return compile_graph(graph, TARGETS[target])


def run_test(command, name, folder):
    """The loader's tests read the compiler's real output, from files named after the targets."""
    for target in TARGETS:
        (folder / target).write_bytes(sample_program(target))
    process = subprocess.run(
        [*command, name], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert process.returncode == 0, process.stderr
