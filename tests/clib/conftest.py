import subprocess
import sys

import pytest

from pengdnn.targets import host_target
from pengdnn.targets.records import baseline_of
from support.clib.binding import Library
from support.effort import IS_THOROUGH


@pytest.fixture(scope="session")
def target():
    """Any other target than the baseline comes with it, which doubles the build."""
    return host_target() if IS_THOROUGH else baseline_of(host_target())


@pytest.fixture(scope="session")
def folder(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library with spaces")
    command = ["-m", "pengdnn", "build-lib", "-o", folder, "--target", target.name]
    subprocess.run([sys.executable, *command], check=True, timeout=1200)
    return folder


@pytest.fixture(scope="session")
def library(folder):
    return Library(folder)
