"""CPUs as data records, and which of them this machine is."""

from pengdnn.targets.host import (
    available_cpus,
    cpu_name,
    host_target,
    runs_here,
    target_named,
    with_baselines,
)
from pengdnn.targets.records import TARGETS, Target, baseline_of
from pengdnn.targets.tuning import Tuning

__all__ = [
    "TARGETS",
    "Target",
    "Tuning",
    "available_cpus",
    "baseline_of",
    "cpu_name",
    "host_target",
    "runs_here",
    "target_named",
    "with_baselines",
]
