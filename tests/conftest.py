import os
import sys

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
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ.setdefault("PENGDNN_CACHE_DIR", str(shared / "cache"))
    os.environ["XDG_CONFIG_HOME"] = str(shared / "config")  # It may hold a tuning record.


@pytest.fixture
def our_kernel_runs():
    """Fails a test in which no compiled program ran to its end."""
    before = _runtime.completed_runs()
    yield
    assert _runtime.completed_runs() > before


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process. Returns its output, or its message if it is to fail."""
    import pengdnn.cli

    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["pengdnn", *map(str, arguments)])
        before = set(tmp_path.iterdir())
        with pytest.raises(SystemExit) as exit:
            pengdnn.cli.main()
        if fails:
            assert set(tmp_path.iterdir()) == before, "a failed command left something behind"
            assert exit.value.code.startswith("pengdnn: error: ")
            assert "\n" not in exit.value.code or "In the way:" in exit.value.code
            return exit.value.code
        assert exit.value.code == 0
        return capsys.readouterr().out

    return run
