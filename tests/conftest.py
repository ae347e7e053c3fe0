import os

import pytest
from hypothesis import HealthCheck, settings

from pengdnn.native import _runtime

os.environ.setdefault("PENGDNN_VERIFY", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# TensorFlow is an oracle only without oneDNN, which it turns on by CPU. See docs/tensorflow.md.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """So that a run neither depends on the user's cache nor fills it, unless told to."""
    os.environ.setdefault("PENGDNN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def our_kernel_runs():
    """Fails a test in which no compiled program ran to its end."""
    before = _runtime.completed_runs()
    yield
    assert _runtime.completed_runs() > before
