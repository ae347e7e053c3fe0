"""Takes the settings one after another, each from the best numbers so far."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod

from pengdnn.measure.peak import fma_loop
from pengdnn.measure.timing import interleaved
from pengdnn.native import _runtime
from pengdnn.targets import TARGETS, Target, available_cpus, cpu_name, runs_here
from pengdnn.targets.records import KIB
from pengdnn.targets.tuned import ALLOWED, Record
from pengdnn.tune import problems, sharing
from pengdnn.tune.problems import Problem
from pengdnn.tune.search import (
    Finding,
    Numbers,
    best_choice,
    rows_that_gain_from_narrow_weights,
    speeds,
    with_numbers,
    zeros_worth_skipping,
)

_TURNS = 9
_MOST_ROWS = 14


@dataclass(frozen=True)
class Outcome:
    record: Record
    findings: Sequence[Finding]
    gains: dict[str, float]
    """For each problem, the speed over the start's."""
    other_targets: dict[str, float]
    """The speed on dense layers of the other instruction sets, untuned, over the result's."""
    peak_gflops: float


def tune(base: str, start: Target, progress: Callable[[str], None]) -> Outcome:
    """`start` is the built-in target `base`, or a revision of it."""
    tuner = _Tuner(start, progress)
    dense, rectified = problems.dense_layers(), problems.rectified_layer()
    bags, lookups = problems.lookups(32, (128, 24)), problems.lookups(128, (256,))
    with _threads(1):
        tuner.tune_products(dense, rectified)
        was_poor = tuner.gain >= 1.1
        tuner.tune_skipping(rectified)
        if was_poor:  # The first settings were judged beside poor later ones.
            tuner.tune_products(dense, rectified)
            tuner.tune_skipping(rectified)
        progress("Measuring: narrow weights")
        tuner.adopt(rows_that_gain_from_narrow_weights(problems.narrow_layer(), tuner.target))
        tuner.choose("Ids fetched ahead", [bags], _each("bag_ids_ahead", 4, 8, 16, 32, 64))
        tuner.choose(
            "Lines of a row fetched", [lookups], _each("gather_prefetched_lines", 1, 2, 4, 8)
        )

        progress("Comparing")
        gains = {
            problem.name: speeds([problem], start, [tuner.target], _TURNS)[0]
            for problem in (dense, rectified, bags, lookups)
        }
        others = _other_instruction_sets(start)
        rivals = dict(zip(others, speeds([dense], tuner.target, others, _TURNS), strict=True))
        peak, operations = fma_loop(start)
        gflops = operations / interleaved({"": peak})[""] / 1e9
    if available_cpus() > 1 and sharing.counts_cycles():
        progress("Measuring threads")
        with _threads(2):
            for finding in sharing.costs_of_sharing(tuner.target):
                tuner.adopt(finding)

    numbers = {name: getattr(tuner.target.tuning, name) for name in tuner.measured}
    record = Record(base, cpu_name(), _runtime.cpu_model(), start.extensions, numbers)
    named = {target.name: speed for target, speed in rivals.items()}
    return Outcome(record, tuner.findings, gains, named, gflops)


def tile_shapes(target: Target) -> list[Numbers]:
    """For each width, the tallest tiles that leave registers for A and B."""
    shapes: list[Numbers] = []
    for vectors in 2, 4:
        fitting = [
            rows
            for rows in range(2, _MOST_ROWS + 1)
            if rows * vectors + min(rows, vectors) < target.registers
        ]
        heights = fitting[-3:] if fitting[-1] < 10 else fitting[-1:-8:-3]
        shapes += [{"mr": rows, "nr": vectors * target.lanes} for rows in heights]
    return shapes


class _Tuner:
    def __init__(self, start: Target, progress: Callable[[str], None]) -> None:
        self.target, self._progress = start, progress
        self.findings: list[Finding] = []

    @property
    def gain(self) -> float:
        return prod(max([1, *finding.evidence.values()]) for finding in self.findings)

    @property
    def measured(self) -> list[str]:
        return [name for name in ALLOWED if any(name in each.after for each in self.findings)]

    def tune_products(self, dense: Problem, rectified: Problem) -> None:
        sizes = (size * KIB for size in (256, 512, 1024, 1280, 2048))
        self.choose("Bytes of L2 to fill", [dense], _each("l2", *sizes))
        self.choose("Panels in L2", [dense], _each("panels_in_l2", 4, 8, 16, 32))
        # A layer that skips zeros keeps as many sums in registers, and gains from more.
        vectors = (count for count in (4, 8, 16) if count < self.target.registers)
        self.choose(
            "Vectors for a lone row", [dense, rectified], _each("one_row_vectors", *vectors)
        )
        self.choose("Tile, rows x columns", [dense], tile_shapes(self.target))
        depths = _each("least_prefetched_depth", 64, 256, 100_000)
        self.choose("Least depth to prefetch", [dense], depths)

    def tune_skipping(self, rectified: Problem) -> None:
        self._progress("Measuring: skipping zeros")
        self.adopt(zeros_worth_skipping(rectified, self.target))

    def choose(self, setting: str, judges: Sequence[Problem], choices: Sequence[Numbers]) -> None:
        self._progress(f"Measuring: {setting}")
        self.adopt(best_choice(setting, judges, self.target, choices))

    def adopt(self, finding: Finding) -> None:
        self.findings.append(finding)
        self.target = with_numbers(self.target, finding.after)


def _each(name: str, *numbers: int) -> list[Numbers]:
    return [{name: number} for number in numbers]


def _other_instruction_sets(own: Target) -> list[Target]:
    """They are never chosen, since another vector width changes the order of some sums."""
    return [
        replace(target, extensions=())
        for target in TARGETS.values()
        if runs_here(target) and not target.tuned_for and target.requires != own.requires
    ]


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = _runtime.thread_count()
    _runtime.set_thread_count(count)
    try:
        yield
    finally:
        _runtime.set_thread_count(before)
