"""The adapter as callers meet it."""

import os
import re
import subprocess
from pathlib import Path


def test_callers(run, cache, tmp_path):
    includes = [f"-I{cache}/{tree}/include" for tree in ("source", "build")]
    links = [f"-L{cache}/build/src", "-ldnnl_pengdnn", f"-Wl,-rpath,{cache}/build/src"]
    source, program = Path(__file__).with_name("callers.cpp"), tmp_path / "callers"
    flags = "-O1", "-fopenmp", f"-Wl,-rpath-link,{cache}/pengdnn/lib", *includes
    subprocess.run(
        [os.environ.get("CXX", "c++"), *flags, source, *links, "-o", program], check=True
    )
    process = run(program, verbose="error")
    assert process.returncode == 0, process.stdout + process.stderr


def test_verbose_output_names_us_and_our_reasons(run, cache):
    benchdnn = cache / "build/tests/benchdnn/benchdnn", "--matmul", "--attr-post-ops=,pow:1:2"
    printed = run(*benchdnn, "3x5:5x7", verbose="dispatch,profile_exec").stdout
    assert re.search(r"exec,cpu,matmul,pengdnn:\w+,", printed)
    assert re.search(r"create:dispatch,.*pengdnn:\w+,.*unsupported eltwise algorithm", printed)
