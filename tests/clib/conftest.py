import subprocess
import sys

import pytest

from pengdnn.targets import host_target
from support.clib.binding import Library


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library with spaces")
    command = ["-m", "pengdnn", "build-lib", "-o", folder, "--target", host_target().name]
    subprocess.run([sys.executable, *command], check=True, timeout=1200)
    return folder


@pytest.fixture(scope="session")
def library(folder):
    return Library(folder)
