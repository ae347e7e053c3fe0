"""Builds the C++ tests of the runtime for this machine, and runs them."""

import os
import shlex
import subprocess

import pytest

from pengdnn.native import SOURCES
from support.native import TEST_NAMES, TEST_SOURCES, run_test


@pytest.fixture(scope="module")
def runtime_tests(tmp_path_factory):
    binary = tmp_path_factory.mktemp("native") / "runtime_tests"
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    sources = [*SOURCES.glob("runtime/*.cc"), SOURCES / "hosts/pool.cc", *TEST_SOURCES]
    flags = ["-std=c++17", "-O1", "-pthread", f"-I{SOURCES}"]
    subprocess.run([*compiler, *flags, *sources, "-o", binary], check=True)
    return binary


@pytest.mark.parametrize("name", TEST_NAMES)
def test_runtime(name, runtime_tests, tmp_path):
    run_test([runtime_tests], name, tmp_path)
