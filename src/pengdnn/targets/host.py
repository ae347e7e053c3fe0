"""This machine: the target that suits it, and how many CPUs the process may use."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import platformdirs

from pengdnn.errors import PengDNNError
from pengdnn.native import _runtime
from pengdnn.targets.records import TARGETS, Target, baseline_of
from pengdnn.targets.tuned import Record, read_record


def runs_here(target: Target) -> bool:
    return set(target.requires) <= set(_runtime.cpu_features())


def host_target() -> Target:
    """The one that PENGDNN_TARGET names, or else this CPU's record, or else the best built-in."""
    if name := os.environ.get("PENGDNN_TARGET"):
        return runnable(target_named(name), "PENGDNN_TARGET")
    if os.path.isfile(path := own_record_file()):  # noqa: PTH113 - A closed folder is no error.
        return runnable(read_record(path).as_target(), f"the target of {path}")
    return best_built_in()


def best_built_in() -> Target:
    model = _runtime.cpu_model()
    suitable = [t for t in TARGETS.values() if runs_here(t) and t.tuned_for in (0, model)]
    if not suitable:
        raise PengDNNError("pengdnn needs a CPU with AVX2 and FMA, or with NEON")
    return _as_found(max(suitable, key=lambda t: (t.tuned_for, t.lanes, len(t.requires))))


def target_named(name: str) -> Target:
    """A built-in target, or the record in a file."""
    return TARGETS[name] if name in TARGETS else record_at(name).as_target()


def record_at(name: str) -> Record:
    if not os.path.isfile(name):  # noqa: PTH113 - A name too long for a file is no error.
        raise PengDNNError(
            f"unknown target {name!r}; the targets are {', '.join(TARGETS)}, "
            "and the files that `pengdnn tune` writes"
        )
    return read_record(Path(name))


def own_record_file() -> Path:
    """Machines of several kinds may share a home folder, so it is named after the CPU."""
    kind = "-".join([f"{_runtime.cpu_model():x}", *_runtime.cpu_features()])
    return platformdirs.user_config_path("pengdnn") / f"tuning-{kind}.json"


def runnable(target: Target, chosen_by: str) -> Target:
    """The target as this CPU runs it. Raises if it does not."""
    if not runs_here(target):
        raise PengDNNError(
            f"{chosen_by} is {target.name}, which needs {', '.join(target.requires)}, "
            f"but this CPU's features are: {', '.join(_runtime.cpu_features()) or 'none'}"
        )
    return _as_found(target)


def with_baselines(targets: Iterable[Target]) -> list[Target]:
    """These, or else this CPU's, and for each the one that any CPU of its architecture runs."""
    targets = list(dict.fromkeys(targets)) or [host_target()]
    names = [target.name for target in targets if target.name not in TARGETS]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise PengDNNError(f"two different records are both {repeated[0]}; pass only one for a CPU")
    return list(dict.fromkeys([*targets, *map(baseline_of, targets)]))


def _as_found(target: Target) -> Target:
    """With the extensions that this CPU has, whatever the record expects."""
    features = _runtime.cpu_features()
    return replace(target, extensions=tuple(e for e in target.known_extensions if e in features))


def cpu_name() -> str:
    if (model := _runtime.cpu_model()) and "neon" in _runtime.cpu_features():
        return f"implementer {model >> 12:#x}, part {model & 0xFFF:#x}"
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return named[1] if named else "unknown"


def available_cpus(root: Path = Path("/")) -> int:
    """The affinity mask's count, or a container's CPU quota where that is lower."""
    return min([len(os.sched_getaffinity(0)), *(math.ceil(q) for q in _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """The CPU limit of every cgroup, v1 or v2, from the process's own up to the top."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount, files = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / level
            with suppress(OSError):
                quota, period = " ".join((folder / f).read_text() for f in files).split()
                if quota not in ("max", "-1"):
                    yield int(quota) / int(period)
