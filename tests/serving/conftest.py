import subprocess
import sys

import pytest

# These tests are slow and need what serving.mk installs, so they run only when named, as it does.
collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def ranker(tmp_path_factory):
    from serving.ranker import Ranker

    return Ranker.made_in(tmp_path_factory.mktemp("ranker"))


@pytest.fixture(scope="session")
def op_library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("op")
    subprocess.run([sys.executable, "-m", "pengdnn", "build-op", "-o", folder], check=True)
    return folder / "pengdnn_op.so"
