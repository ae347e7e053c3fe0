"""The adapter as callers meet it."""

import os
import re
import subprocess
from pathlib import Path

import pytest


def assert_passes(name, run, cache, tmp_path):
    includes = [f"-I{cache}/{tree}/include" for tree in ("source", "build")]
    links = [f"-L{cache}/build/src", "-ldnnl_pengdnn", f"-Wl,-rpath,{cache}/build/src"]
    source, program = Path(__file__).with_name(name), tmp_path / "program"
    flags = "-O1", "-fopenmp", f"-Wl,-rpath-link,{cache}/pengdnn/lib", *includes
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, *flags, source, *links, "-o", program], check=True)
    process = run(program, verbose="error")
    assert process.returncode == 0, process.stdout + process.stderr


def test_callers(run, cache, tmp_path):
    assert_passes("callers.cpp", run, cache, tmp_path)


@pytest.mark.skipif(os.environ.get("ONEDNN_BUILD") != "threadpool", reason="needs that runtime")
def test_a_threadpool_that_works_later(run, cache, tmp_path):
    assert_passes("late_pool.cpp", run, cache, tmp_path)


def test_verbose_output_names_us_and_our_reasons(run, cache):
    benchdnn = cache / "build/tests/benchdnn/benchdnn", "--matmul", "--wtag=ab,AB16b16a"
    printed = run(*benchdnn, "3x5:5x7", verbose="dispatch,profile_exec").stdout
    assert re.search(r"exec,cpu,matmul,pengdnn:\w+,", printed)
    assert re.search(r"create:dispatch,.*pengdnn:\w+,.*another layout than the packed", printed)
