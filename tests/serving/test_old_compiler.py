"""The op's Bazel package, with TensorFlow Serving 2.20's GCC 8 library and old string ABI."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tensorflow as tf

from pengdnn.bridges.tensorflow.op_library import bazel_package
from pengdnn.targets import available_cpus

TOOLCHAIN = Path(__file__).parents[2] / "build/gcc8"


def test_its_sources_compile_and_need_nothing_from_outside(tmp_path):
    for name, content in (package := bazel_package()).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    patterns = re.findall(r'"([a-z/]+/\*\.\w+)"', (tmp_path / "BUILD.bazel").read_text())
    assert {file for each in patterns for file in tmp_path.glob(each)} == {
        tmp_path / name for name in package if name.suffix != ".bazel"
    }
    (compiler,) = TOOLCHAIN.glob("bin/*-conda-linux-gnu-g++")
    assert subprocess.check_output([compiler, "-dumpversion"]).startswith(b"8.")
    flags = "-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=0", "-DNDEBUG", "-fPIC", "-w", "-I.", "-c"

    def compiled(source):
        command = [compiler, *flags, f"-I{tf.sysconfig.get_include()}", source]
        subprocess.run([*command, "-o", f"{source}.o"], cwd=tmp_path, check=True)
        return f"{source}.o"

    with ThreadPoolExecutor(available_cpus()) as pool:
        objects = list(pool.map(compiled, (name for name in package if name.suffix == ".cc")))
    subprocess.run([compiler, "-shared", *objects, "-o", "op.so"], cwd=tmp_path, check=True)
    missing = subprocess.check_output(["nm", "-DCu", tmp_path / "op.so"], text=True)
    assert not re.findall(r" U (pengdnn::.*)", missing)
