"""What it costs to hand work to a second thread, when that is awake and when it sleeps."""

import statistics
import time

from pengdnn.measure.peak import fma_program
from pengdnn.native import _runtime
from pengdnn.targets import Target
from pengdnn.targets.tuned import ALLOWED
from pengdnn.tune.search import Finding, with_numbers

# Long enough that the helper arrives before the caller has finished its own task.
_STEPS_IF_AWAKE, _STEPS_IF_ASLEEP = 2_000, 60_000
_NAP = 0.001  # The pool's threads sleep after a fifth of this.
_SLOWEST_CORE = 5e8


def counts_cycles() -> bool:
    """False where the counter is slow and its scale unknown. See `runtime/cost.h`."""
    return not 0 < _runtime.counter_hertz() * _runtime.cycles_per_tick() < _SLOWEST_CORE


def costs_of_sharing(target: Target) -> list[Finding]:
    """The pool must have two threads."""
    fork = _overhead(target, _STEPS_IF_AWAKE, 0, 2000)
    wake = _overhead(target, _STEPS_IF_ASLEEP, _NAP, 300)
    # Two threads save half of a phase, so they break even at twice the cost of the fork.
    measured = {
        "A fork and join, in cycles": ("fork_cycles", fork),
        "The least cycles that are shared": ("least_shared_cycles", 2 * fork),
        "Waking a thread, in cycles": ("cycles_to_wake_thread", max(wake, fork)),
    }
    return [
        Finding(setting, {name: getattr(target.tuning, name)}, {name: _allowed(name, cycles)}, {})
        for setting, (name, cycles) in measured.items()
    ]


def _overhead(target: Target, steps: int, pause: float, runs: int) -> float:
    """The cycles that two tasks on two threads take beyond one task alone."""
    always = dict.fromkeys(("least_shared_cycles", "never_shared_work", "always_shared_work"), 0)
    one, two = (fma_program(with_numbers(target, always), steps, tasks) for tasks in (1, 2))
    extra = []
    for _ in range(runs):
        if pause:
            time.sleep(pause)
        alone = _cycles(one)
        extra.append(_cycles(two) - alone)
    return statistics.median(extra)


def _cycles(program: _runtime.Executable) -> float:
    start = _runtime.counter_ticks()
    program.run(())
    return (_runtime.counter_ticks() - start) * _runtime.cycles_per_tick()


def _allowed(name: str, cycles: float) -> int:
    return min(max(int(round(cycles, -2)), ALLOWED[name][0]), ALLOWED[name][-1])
