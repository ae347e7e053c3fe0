"""This machine: the target that suits it, and how many CPUs the process may use."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pengdnn.errors import PengDNNError
from pengdnn.native import _runtime
from pengdnn.targets.records import TARGETS, Target, baseline_of, target_named


def runs_here(target: Target) -> bool:
    return set(target.requires) <= set(_runtime.cpu_features())


def host_target() -> Target:
    """The one that PENGDNN_TARGET names, or else the best that this CPU runs."""
    features = ", ".join(_runtime.cpu_features()) or "none"
    if name := os.environ.get("PENGDNN_TARGET"):
        forced = target_named(name)
        if not runs_here(forced):
            raise PengDNNError(
                f"PENGDNN_TARGET is {name}, which needs {', '.join(forced.requires)}, "
                f"but this CPU's features are: {features}"
            )
        return _as_found(forced)
    model = _runtime.cpu_model()
    suitable = [t for t in TARGETS.values() if runs_here(t) and t.tuned_for in (0, model)]
    if not suitable:
        raise PengDNNError("pengdnn needs a CPU with AVX2 and FMA, or with NEON")
    return _as_found(max(suitable, key=lambda t: (t.tuned_for, t.lanes, len(t.requires))))


def with_baselines(targets: Iterable[Target]) -> list[Target]:
    """These, or else this CPU's, and for each the one that any CPU of its architecture runs."""
    targets = list(targets) or [host_target()]
    return list(dict.fromkeys([*targets, *map(baseline_of, targets)]))


def _as_found(target: Target) -> Target:
    """With the extensions that this CPU has, whatever the record expects."""
    features = _runtime.cpu_features()
    return replace(target, extensions=tuple(e for e in target.known_extensions if e in features))


def cpu_name() -> str:
    if model := _runtime.cpu_model():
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
