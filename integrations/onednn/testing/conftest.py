import os
import subprocess
from pathlib import Path

import pytest

from integrations.onednn.testing.benchdnn import Benchdnn


@pytest.fixture(scope="session")
def cache():
    """Where build.sh has left source/, build/ and pengdnn/."""
    return Path(os.environ["ONEDNN_CACHE"])


@pytest.fixture(scope="session")
def run():
    """Runs a program of the build on three threads, and shows every choice of implementation."""
    is_emulated = os.environ.get("ONEDNN_BUILD") == "arm"
    emulator = ["qemu-aarch64"] if is_emulated else []
    threads = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}

    def run(*command, verbose="dispatch"):
        logging = {"ONEDNN_VERBOSE": verbose, "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "0"}
        environment = {"QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu", **os.environ} | threads | logging
        return subprocess.run(
            [*emulator, *command], env=environment, capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="session")
def benchdnn(run, cache, tmp_path_factory):
    return Benchdnn(run, cache, tmp_path_factory.mktemp("batches"))
