"""A bundle that is exported here, and run from C on AArch64."""

from arm.emulator import CPUS, qemu
from pengdnn.clib import build_bundle_library
from pengdnn.targets import TARGETS
from support import bundles
from support.c_programs import EXAMPLE, assert_example_is_right, built
from support.models import Loaded

COMPILER = "aarch64-linux-gnu-g++"


def test_strings_to_scores(tmp_path, monkeypatch):
    source = bundles.ranker(tmp_path)
    bundle = bundles.bundled(source, bundles.request(9), targets=[TARGETS["kunpeng950"]])
    monkeypatch.setenv("CXX", COMPILER)
    build_bundle_library(tmp_path)
    program = built(EXAMPLE, tmp_path, [COMPILER])
    for cpu in CPUS["neon"], CPUS["kunpeng950"]:
        command = [*qemu(cpu), "-L", "/usr/aarch64-linux-gnu", program]
        assert_example_is_right(command, bundle, Loaded(source))
