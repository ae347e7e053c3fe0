"""LLVM runs in a child, whose failures are errors here, and which never outlives its use."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pengdnn import PengDNNError
from pengdnn.jit import llvm
from pengdnn.jit.image import link
from pengdnn.targets import TARGETS
from support.llvm import UNSELECTABLE

TARGET = TARGETS["avx2"]
# The parser recurses once for each bracket, until the stack is used up.
BOTTOMLESS = f"@x = external global {'[1 x ' * 500_000}i8{']' * 500_000}"
FAILURES = {
    "fatal error": (UNSELECTABLE, "LLVM ERROR: Cannot select.*aesenc"),
    "crash": (BOTTOMLESS, "Segmentation fault"),
    "bad text": ("define nonsense", "expected type"),
}


def function(name):
    return f"define i32 @{name}() nounwind {{ ret i32 7 }}"


def assert_compiles(name="f"):
    assert list(link(llvm.object_code(function(name), TARGET)).entries) == [name]


def children(parent="self"):
    """Zombies too."""
    files = Path(f"/proc/{parent}/task").glob("*/children")
    return {int(pid) for file in files for pid in file.read_text().split()}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def assert_ends(pid):
    deadline = time.monotonic() + 60  # Only a hang would miss it.
    while is_running(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def workers():
    llvm._stop_idle_worker()
    others = children()
    return lambda: children() - others


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("can_start_python", [True, False])
def test_a_failure_is_an_error_and_the_next_compile_works(
    failure, can_start_python, workers, monkeypatch, tmp_path, capfd
):
    if not can_start_python:
        monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    source, reason = FAILURES[failure]
    with pytest.raises(PengDNNError, match=f"could not compile a program for avx2: .*{reason}"):
        llvm.object_code(source, TARGET)
    assert not workers()
    assert_compiles()
    assert len(workers()) == can_start_python
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["python3", "server"])
def test_only_a_python_is_started_and_it_may_fail(name, workers, monkeypatch, tmp_path):
    program = tmp_path / name
    program.write_text('#!/bin/sh\ntouch "$0.ran"; echo no such loader; exit 1')
    program.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(program))
    assert_compiles()
    assert not workers()
    assert program.with_suffix(".ran").exists() == (name == "python3")


def test_threads_share_one_worker_and_nothing_forks(workers, monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert_compiles()
    (first,) = workers()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_compiles, (f"f{number}" for number in range(20))))
    assert workers() == {first}


def test_a_worker_killed_while_idle_is_replaced(workers):
    assert_compiles()
    (first,) = workers()
    os.kill(first, signal.SIGKILL)
    assert_ends(first)
    assert_compiles()
    (second,) = workers()
    assert second != first


def test_an_interrupted_compile_does_not_answer_the_next(workers, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    assert_compiles()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(llvm, "_reply_in", interrupt)
        assert_compiles("interrupted")
    assert not workers()
    assert_compiles("next")


_CLIENT = """
import os, sys, numpy, pengdnn
pengdnn.sigmoid(numpy.ones(3, numpy.float32))
if not (bystander := os.fork()):
    sys.stdin.read()
    os._exit(0)
print(bystander, flush=True)
sys.stdin.read()
"""


def test_the_worker_ends_with_a_killed_client_whose_fork_lives_on(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", _CLIENT],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PENGDNN_CACHE_DIR": str(tmp_path)},
    ) as client:
        bystander = int(client.stdout.readline())
        (worker,) = children(client.pid) - {bystander}
        client.kill()
        assert_ends(worker)
        assert is_running(bystander)
