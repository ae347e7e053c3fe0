import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def cache():
    """Where build.sh has left source/, build/ and pengdnn/."""
    return Path(os.environ["ONEDNN_CACHE"])
