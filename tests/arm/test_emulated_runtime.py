"""The C++ tests of the runtime, cross-built."""

import pytest

from arm.emulator import BUILT, CPUS, qemu
from support.native import TEST_NAMES, run_test


@pytest.mark.parametrize("cpu", ["neon", "sve128", "sve256", "sve512"])
@pytest.mark.parametrize("name", TEST_NAMES)
def test_runtime(name, cpu, tmp_path):
    run_test([*qemu(CPUS[cpu]), BUILT / "runtime_tests"], name, tmp_path)
