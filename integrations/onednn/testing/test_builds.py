"""The adapter as callers meet it, and in the configurations that are too slow to build whole."""

import json
import os
import platform
import re
import shlex
import subprocess
from pathlib import Path

import pytest


def test_callers(cache, tmp_path):
    includes = [f"-I{cache}/{tree}/include" for tree in ("source", "build")]
    links = [f"-L{cache}/build/src", "-ldnnl_pengdnn", f"-Wl,-rpath,{cache}/build/src"]
    source, program = Path(__file__).with_name("callers.cpp"), tmp_path / "callers"
    subprocess.run(["c++", "-O1", "-fopenmp", *includes, source, *links, "-o", program], check=True)
    settings = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
    subprocess.run([program], env=os.environ | settings, check=True, timeout=300)


def test_verbose_output_names_us_and_our_reasons(cache):
    benchdnn = [cache / "build/tests/benchdnn/benchdnn", "--matmul", "--attr-post-ops=,pow:1:2"]
    environment = os.environ | {"ONEDNN_VERBOSE": "dispatch,profile_exec"}
    printed = subprocess.check_output([*benchdnn, "3x5:5x7"], env=environment, text=True)
    assert re.search(r"exec,cpu,matmul,pengdnn:\w+,", printed)
    assert re.search(r"create:dispatch,.*pengdnn:\w+,.*unsupported eltwise algorithm", printed)


def _command(cache, name):
    """The build's own, without its output, its architecture and its precompiled header."""
    commands = json.loads((cache / "build/compile_commands.json").read_text())
    (command,) = (each["command"] for each in commands if each["file"].endswith(f"/{name}"))
    return shlex.split(re.sub(r" -(o|include) \S+| -c| -DDNNL_ARCH_GENERIC=1| -w", "", command))


def test_without_the_option_the_entries_vanish(cache):
    command = [*_command(cache, "cpu_matmul_list.cpp"), "-DDNNL_ARCH_GENERIC=1", "-E", "-P"]
    assert "pengdnn::" in subprocess.check_output(command, text=True)
    command.remove("-DDNNL_USE_PENGDNN")
    assert not re.search(r"\bpengdnn::", subprocess.check_output(command, text=True))


@pytest.mark.parametrize(
    ("arch", "definition", "name"),
    [
        ("x86_64", "DNNL_X64", "pengdnn/products.cpp"),
        ("x86_64", "DNNL_X64", "cpu_matmul_list.cpp"),
        ("aarch64", "DNNL_AARCH64", "pengdnn/products.cpp"),
        ("aarch64", "DNNL_AARCH64", "cpu_matmul_list.cpp"),
    ],
)
def test_it_compiles_beside_the_jit_implementations(cache, arch, definition, name):
    compiler = "c++" if arch == platform.machine() else f"{arch}-linux-gnu-g++"
    _, *flags = _command(cache, name)
    xbyak = f"-I{cache}/source/src/cpu/aarch64/xbyak_aarch64/xbyak_aarch64"
    subprocess.run([compiler, *flags, f"-D{definition}=1", xbyak, "-fsyntax-only"], check=True)


def test_it_compiles_for_the_threadpool_runtime(cache, tmp_path):
    name = "oneapi/dnnl/dnnl_config.h"
    config = (cache / "build/include" / name).read_text()
    config, count = re.subn(r"(_RUNTIME DNNL_RUNTIME_)OMP", r"\1THREADPOOL", config)
    assert count == 2
    (tmp_path / "config.h").write_text(config)
    forced = ["-DDNNL_ARCH_GENERIC=1", "-include", tmp_path / "config.h", "-fsyntax-only"]
    subprocess.run([*_command(cache, "pengdnn/kernel.cpp"), *forced], check=True)
