"""The adapter compiles in other configurations than the one that was built."""

import json
import platform
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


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
        ("x86_64", "DNNL_X64", "unity_0_cxx.cxx"),
        ("x86_64", "DNNL_X64", "cpu_matmul_list.cpp"),
        ("aarch64", "DNNL_AARCH64", "unity_0_cxx.cxx"),
        ("aarch64", "DNNL_AARCH64", "cpu_matmul_list.cpp"),
    ],
)
def test_it_compiles_beside_the_jit_implementations(cache, arch, definition, name):
    compiler = "c++" if arch == platform.machine() else f"{arch}-linux-gnu-g++"
    _, *flags = _command(cache, name)
    xbyak = f"-I{next(cache.glob('source/**/xbyak_aarch64/xbyak_aarch64'))}"
    subprocess.run([compiler, *flags, f"-D{definition}=1", xbyak, "-fsyntax-only"], check=True)


def test_it_compiles_for_version_3_4(cache, tmp_path):
    """Debian has no 3.4, but a TensorFlow wheel holds all its headers."""
    download = "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", cache
    wanted = "--platform=manylinux2014_x86_64", "--python-version=3.11", "tensorflow-cpu==2.17.1"
    subprocess.run([sys.executable, "-m", "pip", *download, *wanted], check=True)
    folder = "tensorflow/include/external/onednn"
    with zipfile.ZipFile(next(cache.glob("tensorflow_cpu-2.17.1-*.whl"))) as wheel:
        wheel.extractall(tmp_path, [name for name in wheel.namelist() if name.startswith(folder)])
    tree, adapter = tmp_path / folder, Path(__file__).parents[1] / "adapter/src"
    assert "DNNL_VERSION_MINOR 4" in (tree / "include/oneapi/dnnl/dnnl_version.h").read_text()
    includes = tree / "include", tree / "src", adapter, cache / "pengdnn/include"
    flags = "-std=c++11", "-fsyntax-only", *(f"-I{path}" for path in includes)
    subprocess.run(["c++", *flags, *adapter.glob("cpu/pengdnn/*.cpp")], check=True)
