"""The native runtime and each of its hosts, under the compiler's sanitizers.

Any report ends the process with an error. The hosts run their own tests again, on instrumented
builds. Python, PyTorch, TensorFlow and generated code are not instrumented.
"""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.native import COMPILER, TEST_NAMES, build_tests, run_test

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Sanitizer:
    checks: str
    library: str
    folder: Path

    @property
    def flags(self):
        strict = ["-fno-sanitize-recover=all", "-D_GLIBCXX_ASSERTIONS"]
        # Abseil and protobuf add members for a sanitizer, which TensorFlow's own libraries lack.
        same_abi = ["-DNDEBUG_SANITIZER", "-U__SANITIZE_THREAD__"]
        return [f"-fsanitize={self.checks}", "-g1", *same_abi, *strict]

    @property
    def finds_races(self):
        return self.checks == "thread"

    @property
    def settings(self):
        """The cache is its own, so that no instrumented op is ever taken for a plain one."""
        compiler = shlex.join([*COMPILER, *self.flags])
        return os.environ | {"CXX": compiler, "PENGDNN_CACHE_DIR": str(self.folder / "cache")}

    def assert_is_in(self, binary):
        assert f"__{self.library}_init".encode() in binary.read_bytes()

    def build(self, *command):
        subprocess.run([sys.executable, "-m", *command], env=self.settings, check=True)

    def run_tests(self, extension, *arguments, **settings):
        # Python is not linked with libstdc++, in which the sanitizer must find `__cxa_throw`.
        preloaded = (
            subprocess.check_output([*COMPILER, f"-print-file-name=lib{name}.so"], text=True)
            for name in (self.library, "stdc++")
        )
        settings |= {
            "LD_PRELOAD": ":".join(map(str.strip, preloaded)),
            "PYTHONMALLOC": "malloc",
            "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit.
            "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1",
        }
        script = Path(__file__).with_name("under_sanitizer.py")
        command = [sys.executable, script, extension, "-q", "--capture=sys", *arguments]
        subprocess.run(command, cwd=ROOT, env=self.settings | settings, check=True, timeout=1800)


@pytest.fixture(scope="module", params=["asan", "tsan"])
def sanitizer(request, tmp_path_factory):
    checks = {"asan": "address,undefined", "tsan": "thread"}[request.param]
    return Sanitizer(checks, request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def runtime_tests(sanitizer):
    return build_tests(sanitizer.folder, sanitizer.flags)


@pytest.fixture(scope="module")
def extension(sanitizer):
    folder = sanitizer.folder / "package"
    keep_symbols = "--config-settings=cmake.build-type=RelWithDebInfo"
    sanitizer.build("pip", "install", "--quiet", "--no-deps", keep_symbols, "-t", folder, ROOT)
    (built,) = folder.glob("pengdnn/native/_runtime*.so")
    sanitizer.assert_is_in(built)
    return built


@pytest.mark.parametrize("name", TEST_NAMES)
def test_runtime(name, runtime_tests, tmp_path):
    run_test([runtime_tests], name, tmp_path)


def test_arrays(sanitizer, extension):
    if sanitizer.finds_races:
        pytest.skip("these have one client, and the runtime's tests cover the pool")
    files = "tests/ops/test_operators.py", "tests/ops/test_bad_input.py"
    # The sanitizers hold freed memory back, which a test of growth would count.
    sanitizer.run_tests(extension, *files, "-k", "not keep_little", PENGDNN_NUM_THREADS="3")


def test_pytorch_host(sanitizer, extension):
    if sanitizer.finds_races:
        # ThreadSanitizer cannot see libgomp's barriers, so only the clients' threads run.
        test = "tests/bridges/torch/capture/test_backend.py::test_clients_on_several_threads"
        sanitizer.run_tests(extension, test, OMP_NUM_THREADS="1")
    else:
        files = "tests/bridges/torch/capture", "tests/bridges/torch/run"
        sanitizer.run_tests(extension, *files, "-k", "not entry_point", OMP_NUM_THREADS="3")


def test_c_library(sanitizer, extension, tmp_path):
    chosen = "threads" if sanitizer.finds_races else "results or bad or offsets or small_work"
    sanitizer.run_tests(
        extension, "tests/clib/test_library.py", "-k", chosen, "--basetemp", tmp_path
    )
    sanitizer.assert_is_in(next(tmp_path.glob("*/lib/libpengdnn.so")))


def test_bundles(sanitizer, extension, tmp_path):
    chosen = "c_programs" if sanitizer.finds_races else "not (no_framework or mapped)"
    files = (
        "tests/bundle/test_c_api.py",
        "tests/bundle/test_load.py",
        "tests/bridges/tensorflow/export",
    )
    sanitizer.run_tests(extension, *files, "-k", chosen, "--basetemp", tmp_path)
    sanitizer.assert_is_in(next(tmp_path.glob("*/lib/libpengdnn_bundle.so")))


def test_tensorflow_op(sanitizer, extension, tmp_path):
    sanitizer.build("pengdnn", "build-op", "-o", tmp_path)
    sanitizer.assert_is_in(op := tmp_path / "pengdnn_op.so")
    if sanitizer.finds_races:
        # It cannot see TensorFlow's queues, nor the lock under which a kernel is constructed.
        # So there are no pools, and a test with one client goes first.
        tests = "tests/bridges/tensorflow/test_serving.py", "-k", "bit_identical or concurrent"
        no_pools = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "-1"}
        sanitizer.run_tests(extension, *tests, PENGDNN_OP_LIBRARY=str(op), **no_pools)
    else:
        names = "test_serving", "model/test_models", "write/test_misfits"
        names += "test_stored", "test_repeated_requests"
        names += "features/test_examples", "features/test_strings", "features/test_ragged"
        files = (f"tests/bridges/tensorflow/{name}.py" for name in names)
        # Those left out start another Python, which would lack the sanitizer.
        chosen = "not (no_more_threads or packed_once or one_long_row)"
        settings = {"PENGDNN_OP_LIBRARY": str(op), "DAMAGED_RECORDS": "30000"}
        sanitizer.run_tests(extension, *files, "-k", chosen, **settings)
