"""The C library, cross-built once, on CPUs that each make it choose other kernels."""

from pathlib import Path

import pytest

from arm.emulator import BUILT, CPUS, run_python
from pengdnn.clib import build_library
from pengdnn.targets import TARGETS

CHOICES = [
    ("cortex-a72", "neon"),
    ("neoverse-n1", "neon"),  # With dot products.
    ("max,sve-default-vector-length=64", "neon"),  # With i8mm and bf16, and the wrong SVE length.
    (CPUS["kunpeng950"], "kunpeng950"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXX", "aarch64-linux-gnu-g++")
        build_library(folder, [TARGETS["kunpeng950"]])
    return folder


@pytest.mark.parametrize(("cpu", "target"), CHOICES)
def test_results(folder, cpu, target):
    paths = f"{Path(__file__).parents[1]}:{BUILT / 'wheels'}"
    process = run_python(cpu, "-m", "support.clib.checks", folder, PYTHONPATH=paths)
    assert (process.returncode, process.stdout) == (0, f"{target}\n"), process.stderr
