"""The stand-alone pool, each time in a process of its own."""

import os
import subprocess
import sys

import pytest

from pengdnn.targets import available_cpus

PRELUDE = """
import os, resource, threading, time
from pathlib import Path
import numpy as np, pengdnn

def workers():
    threads = Path("/proc/self/task").iterdir()
    return [t for t in threads if (t / "comm").read_text() == "pengdnn\\n"]

def cpu_nanoseconds():
    return sum(int((t / "schedstat").read_text().split()[0]) for t in workers())

x = np.ones((600, 512), np.float32)
layer = pengdnn.Linear(np.ones((512, 512), np.float32))
"""


def run(script, *prefix, **environment):
    command = [*prefix, sys.executable, "-c", PRELUDE + script]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result


def test_workers_take_part_then_sleep_and_leave():
    script = """
layer(x[:1, :])
for _ in range(50):
    assert (layer(x) == 512).all()
time.sleep(0.2)
busy = cpu_nanoseconds()
time.sleep(0.2)
assert len(workers()) == 2 and busy > 0 and cpu_nanoseconds() == busy
pengdnn.set_num_threads(1)
time.sleep(0.5)
assert not workers()
"""
    run(script, PENGDNN_NUM_THREADS="3")


def test_affinity_sets_the_default():
    cpu = str(min(os.sched_getaffinity(0)))
    run("layer(x)\nassert not workers()", "taskset", "-c", cpu, PENGDNN_NUM_THREADS="")


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "350000 100000"}, 4),
        (
            "3:cpu,cpuacct:/job",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("0::/gone", {}, 64),
    ],
)
def test_container_quota(membership, files, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert available_cpus(tmp_path) == expected


def test_a_child_runs_and_compiles_though_forked_during_a_compile(tmp_path):
    script = """
layer(x)
def compile_layers():
    for n in range(3, 12):
        pengdnn.Linear(np.ones((77, n), np.float32), post_ops=["gelu"])
compiler = threading.Thread(target=compile_layers)
compiler.start()
forks = 0
while compiler.is_alive() and forks < 8:
    forks += 1
    if (child := os.fork()) == 0:
        fresh = pengdnn.Linear(np.ones((512, 20 + forks), np.float32))
        right = (layer(x) == 512).all() and (fresh(x) == 512).all()
        time.sleep(0.05)
        os._exit(0 if right and len(workers()) == 1 else 1)
    assert os.waitpid(child, 0)[1] == 0
assert forks
"""
    run(script, PENGDNN_NUM_THREADS="2", PENGDNN_CACHE_DIR=str(tmp_path))


def test_other_python_threads_run_during_a_call():
    script = """
import sys
sys.setswitchinterval(100)  # From here on, the GIL changes hands only where it is released.
big, entered, order = np.ones((20000, 512), np.float32), threading.Event(), []
out = big.copy()
def bystander():
    entered.wait()
    order.append("bystander")
threading.Thread(target=bystander).start()
entered.set()
layer(big, out)
assert order == ["bystander"]
"""
    run(script, PENGDNN_NUM_THREADS="1")


def test_new_batch_sizes_compile_nothing_and_take_no_memory():
    script = """
x = np.ones((2000, 512), np.float32)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for batch in range(1, 2001, 3):
    layer(x[:batch])
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20 * 1024
"""
    log = run(script, PENGDNN_VERBOSE="1").stderr
    assert (log.count("pengdnn: built"), log.count("pengdnn: ran")) == (1, 667)


def test_code_is_never_writable_and_executable():
    script = """
def executable_bytes(mode):
    spans = (line.split()[0].split("-") for line in open("/proc/self/maps") if f" {mode} " in line)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)
sealed, writable = executable_bytes("r-xp"), executable_bytes("rwxp")
other = pengdnn.Linear(np.ones((3, 5), np.float32))
assert executable_bytes("r-xp") > sealed and executable_bytes("rwxp") == writable
"""
    run(script)
