"""Installs into empty environments outside the checkout, with the oldest and newest TensorFlow."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support.bundles import bundled

ROOT = Path(__file__).parents[2]
OLDEST, NEWEST = "2.20.0", "2.22.0"


class Environment:
    def __init__(self, folder, requirement, tensorflow):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        (folder / "pins").write_text(f"tensorflow=={tensorflow}\ntensorflow-cpu=={tensorflow}\n")
        self.run("pip", "install", "--quiet", "--no-compile", "--constraint", "pins", requirement)

    def run(self, program, *arguments, fails=False, **settings):
        own = {"PENGDNN_CACHE_DIR": str(self.folder / "cache")}
        inherited = {k: x for k, x in os.environ.items() if not k.startswith(("PYTHON", "PENGDNN"))}
        result = subprocess.run(
            [self.folder / "venv/bin" / program, *arguments],
            cwd=self.folder,
            env=inherited | own | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == int(fails), result.stdout
        return result.stdout


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """Of the last commit. An old pip takes no such URL without a host."""
    folder = tmp_path_factory.mktemp("git")
    yield Environment(folder, f"pengdnn[tensorflow] @ git+file://localhost{ROOT}", OLDEST)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True
    )
    (wheel,) = folder.glob("*.whl")
    yield Environment(folder, f"{wheel}[tensorflow]", NEWEST)
    shutil.rmtree(folder)


@pytest.mark.parametrize(("source", "tensorflow"), [("from_git", OLDEST), ("from_wheel", NEWEST)])
def test_the_main_job(source, tensorflow, request):
    installed = request.getfixturevalue(source)
    installed.run("python", ROOT / "examples/export_deepfm.py", ".")
    inputs = ["--inputs", "deepfm.b32.npz"]
    assert "Region 1: " in installed.run("pengdnn", "optimize", "deepfm", "-o", "fast", *inputs)
    assert "agree within" in installed.run("pengdnn", "verify", "deepfm", "fast", *inputs)
    assert f"TensorFlow {tensorflow} " in installed.run("pengdnn", "build-op", "-o", "op")


def test_the_newest_tensorflow_runs_older_models_and_refuses_an_older_op(
    from_wheel, ranker, op_library
):
    np.savez(from_wheel.folder / "request.npz", **ranker.request(0, 300))
    verify = ["verify", ranker.source, ranker.optimized, "--inputs", "request.npz"]
    assert "agree within" in from_wheel.run("pengdnn", *verify)

    refusal = f"built for TensorFlow {tf.__version__}, but this is {NEWEST}"
    message = from_wheel.run("pengdnn", *verify, fails=True, PENGDNN_OP_LIBRARY=str(op_library))
    assert refusal in message.splitlines()[-1] and "Traceback" not in message
    plain = "import sys, tensorflow; tensorflow.load_op_library(sys.argv[1])"
    assert refusal in from_wheel.run("python", "-c", plain, op_library, fails=True)


def test_the_newest_tensorflow_passes_the_tests_of_serving(from_wheel):
    from_wheel.run("pip", "install", "--quiet", "--no-compile", "pytest", "hypothesis")
    files = (
        ROOT / f"tests/bridges/tensorflow/{name}.py"
        for name in ("test_serving", "precision/test_precision", "test_stored")
    )
    from_wheel.run("pytest", "-p", "no:cacheprovider", *files)


def test_a_bundle_runs_where_no_framework_is_installed(ranker, tmp_path):
    bundle, bare = bundled(ranker.source), Environment(tmp_path, ROOT, OLDEST)
    assert not {"tensorflow", "torch"} & {*re.findall(r"^[a-z]+", bare.run("pip", "list"), re.M)}
    bare.run("pip", "uninstall", "--yes", "llvmlite")
    np.savez(tmp_path / "request.npz", **ranker.request(0, 300))
    script = "model = pengdnn.load(sys.argv[1]); reply = model(numpy.load('request.npz'))"
    bare.run(
        "python", "-c", f"import sys, numpy, pengdnn; {script}; numpy.savez('y', **reply)", bundle
    )
    ranker.assert_right(np.load(tmp_path / "y.npz")["y00"], 0, 300)
