"""The installed package in an AArch64 Python, where LLVM too runs under emulation."""

import re

import numpy as np
import pytest

from arm.emulator import CPUS, run_python
from support.arrays import assert_close, floats
from support.llvm import UNSELECTABLE

LINEAR = """
import sys, numpy, pengdnn
given = numpy.load(sys.argv[1])
layer = pengdnn.Linear(given["weights"], given["bias"], post_ops=["relu"])
numpy.save(sys.argv[2], pengdnn.softmax(layer(given["x"])))
"""
AFTER_A_FATAL_ERROR = """
import sys, numpy, pengdnn
from pengdnn.jit import llvm
from pengdnn.targets import TARGETS
try:
    llvm.object_code(sys.argv[1], TARGETS["avx2"])
except pengdnn.PengDNNError as error:
    print(error)
print(pengdnn.sigmoid(numpy.zeros(1, "float32")))
"""


@pytest.mark.parametrize("target", CPUS)
def test_info_names_the_cpus_own_target(target):
    process = run_python(CPUS[target], "-m", "pengdnn", "info", COLUMNS="200")
    assert process.returncode == 0, process.stderr
    assert re.search(rf"Target\W+{target} ", process.stdout)
    assert re.search(r"Counter\W+[\d,]+ MHz, scale", process.stdout)


@pytest.mark.parametrize("target", ["kunpeng920", "sve128", "kunpeng950", "sve512"])
def test_operators_compile_and_run(target, tmp_path):
    x, weights, bias = floats(13, 70), floats(70, 37) / 8, floats(37)
    files = tmp_path / "given.npz", tmp_path / "result.npy"
    np.savez(files[0], x=x, weights=weights, bias=bias)
    process = run_python(
        CPUS[target], "-c", LINEAR, *files, PENGDNN_VERBOSE="1", PENGDNN_NUM_THREADS="2"
    )
    assert process.returncode == 0, process.stderr
    assert f"ran a program for {target} " in process.stderr
    exponentials = np.exp(np.maximum(x.astype(float) @ weights + bias, 0))
    assert_close(np.load(files[1]), exponentials / exponentials.sum(1, keepdims=True))


def test_it_outlives_a_fatal_error_in_llvm(tmp_path):
    arguments = "-c", AFTER_A_FATAL_ERROR, UNSELECTABLE
    process = run_python(CPUS["neon"], *arguments, PENGDNN_CACHE_DIR=str(tmp_path))
    assert process.returncode == 0, process.stderr
    assert re.search(r"Cannot select.*\n\[0.5\]", process.stdout)


@pytest.mark.parametrize("forced", ["sve512", "avx2"])
def test_a_forced_target_that_cannot_run_is_an_error(forced):
    process = run_python(CPUS["sve256"], "-m", "pengdnn", "info", PENGDNN_TARGET=forced)
    assert process.returncode > 0
    message = " ".join(process.stderr.split())
    assert re.search(rf"PENGDNN_TARGET is {forced}, .* features are: neon, sve256", message)
