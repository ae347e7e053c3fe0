"""Killed runs, unusable caches and rivals leave no damaged output, and the next run works."""

import os
import subprocess
import sys

import pytest

from support.models import Loaded


@pytest.fixture
def start(ranker, op_library, tmp_path):
    """Starts `optimize` with an empty cache. The op comes prebuilt, which saves half a minute."""
    (tmp_path / "cache").mkdir()
    cache = {"PENGDNN_CACHE_DIR": str(tmp_path / "cache"), "PENGDNN_VERBOSE": "1"}
    settings = os.environ | cache | {"PENGDNN_OP_LIBRARY": str(op_library)}

    def start(out, wrapper=()):
        command = [
            *wrapper,
            sys.executable,
            "-m",
            "pengdnn",
            "optimize",
            ranker.source,
            "-o",
            tmp_path / out,
        ]
        return subprocess.Popen(
            command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    return start


def assert_finishes(process, folder, ranker):
    log, _ = process.communicate()
    assert process.returncode == 0, log
    ranker.assert_right(Loaded(folder)(ranker.request(0, 99))[0], 0, 99)
    return log


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_killed_midway(start, ranker, tmp_path):
    for step in "Compiling region", "Checking":
        with start("fast") as process:
            assert any(line.startswith(step) for line in process.stdout)
            process.kill()
        assert not (tmp_path / "fast").exists()
    assert names(tmp_path) != ["cache"], "the last one was killed with its copy half made"
    assert_finishes(start("fast"), tmp_path / "fast", ranker)
    assert names(tmp_path) == ["cache", "fast"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [("size=4k", "No space left on device"), ("ro", "Read-only file system")],
)
def test_an_unusable_cache(options, complaint, start, ranker, tmp_path):
    """On a real file system, mounted for that process alone. Permissions do not stop root."""
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"]).returncode:
        pytest.skip("this system has no user namespaces")
    script = 'mount -t tmpfs -o "$0" cache "$PENGDNN_CACHE_DIR" && exec "$@"'
    process = start("fast", [*private, "sh", "-c", script, options])
    assert complaint in assert_finishes(process, tmp_path / "fast", ranker)


def test_rivals_for_one_cache_and_one_folder(start, ranker, tmp_path):
    first, second, other = start("fast"), start("fast"), start("other")
    assert_finishes(other, tmp_path / "other", ranker)
    logs = {process: process.communicate()[0] for process in (first, second)}
    (won, _), (lost, log) = sorted((process.returncode, log) for process, log in logs.items())
    assert (won, lost) == (0, 1) and "pengdnn: error: " in log and "Traceback" not in log
    ranker.assert_right(Loaded(tmp_path / "fast")(ranker.request(0, 9))[0], 0, 9)
    assert "damaged" not in assert_finishes(start("next"), tmp_path / "next", ranker)
    assert names(tmp_path) == ["cache", "fast", "next", "other"]
