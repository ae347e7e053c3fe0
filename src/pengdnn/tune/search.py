"""Tries the choices for one setting against the present one, and keeps a clear winner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import geometric_mean

from pengdnn.measure.timing import by_turn, speed_up
from pengdnn.targets import Target
from pengdnn.tune.problems import FEW_ROWS, NONZERO_PERCENTAGES, Problem

Numbers = Mapping[str, int]

_FIRST_TURNS, _FINAL_TURNS = 3, 11
_WITHIN_REACH = 0.96
"""After the first turns, a choice with less than this share of the best one's speed is out."""
_LEAST_GAIN = 1.01


@dataclass(frozen=True)
class Finding:
    setting: str
    before: Numbers
    after: Numbers
    evidence: Mapping[str, float]
    """Speeds over the speed before, each with what was tried."""


def with_numbers(target: Target, numbers: Numbers) -> Target:
    return replace(target, tuning=replace(target.tuning, **numbers))  # type: ignore[arg-type]


def speeds(
    problems: Sequence[Problem], base: Target, rivals: Sequence[Target], turns: int
) -> list[float]:
    """Each rival's speed over the base's, in the mean of the problems' cases."""
    cases = ((problem, case) for problem in problems for case in problem.cases)
    by_case = [_case_speeds(*case, base, rivals, turns) for case in cases]
    return [geometric_mean(ratios) for ratios in zip(*by_case, strict=True)]


def best_choice(
    setting: str, problems: Sequence[Problem], target: Target, choices: Sequence[Numbers]
) -> Finding:
    before = {name: getattr(target.tuning, name) for name in choices[0]}
    rivals = {with_numbers(target, choice): choice for choice in choices if choice != before}
    for problem in problems:
        usual = problem.results(target)
        for rival, choice in rivals.items():
            if problem.results(rival) != usual:
                raise AssertionError(f"{choice} changes the results of {problem.name!r}")
    found = dict(zip(rivals, speeds(problems, target, [*rivals], _FIRST_TURNS), strict=True))
    # A number from outside the choices may only seem harmless beside other poor ones.
    least = _LEAST_GAIN if before in choices else 1 / _LEAST_GAIN
    bar = _WITHIN_REACH * max(1, *found.values())
    finalists = [rival for rival in rivals if found[rival] >= bar]
    found |= zip(finalists, speeds(problems, target, finalists, _FINAL_TURNS), strict=True)
    winners = [rival for rival in finalists if found[rival] >= least]
    after = rivals[max(winners, key=found.__getitem__)] if winners else before
    evidence = {spelled(rivals[rival]): speed for rival, speed in found.items()}
    return Finding(setting, before, after, evidence)


def zeros_worth_skipping(problem: Problem, target: Target) -> Finding:
    """Times skipping against the plain tiles, and finds the share of nonzeros where they meet."""
    name = "skips_zeros_below"
    gains = _always_over_never(problem, target, name, 100)
    wins = len([gain for gain in gains.values() if gain > 1])
    step, first = NONZERO_PERCENTAGES.step, NONZERO_PERCENTAGES.start
    limit = first - step // 2 + wins * step if wins else 0
    return Finding("Skipping zeros", {name: target.tuning.skips_zeros_below}, {name: limit}, gains)


def rows_that_gain_from_narrow_weights(problem: Problem, target: Target) -> Finding:
    name = "most_rows_on_narrow_weights"
    gains = _always_over_never(problem, target, name, max(FEW_ROWS))
    wins = len([*takewhile(lambda gain: gain > 1, gains.values())])
    before, after = target.tuning.most_rows_on_narrow_weights, (0, *FEW_ROWS)[wins]
    return Finding("Rows on narrow weights", {name: before}, {name: after}, gains)


def _always_over_never(problem: Problem, target: Target, name: str, most: int) -> dict[str, float]:
    """For each case, the speed with a threshold at `most`, over that with it at 0."""
    never, always = (with_numbers(target, {name: limit}) for limit in (0, most))
    return {
        case: _case_speeds(problem, case, never, [always], _FINAL_TURNS)[0]
        for case in problem.cases
    }


def spelled(numbers: Numbers) -> str:
    return " x ".join(f"{number:,}" for number in numbers.values())


def _case_speeds(
    problem: Problem, case: str, base: Target, rivals: Sequence[Target], turns: int
) -> list[float]:
    if not rivals:
        return []
    times = by_turn({target: problem.loop(target, case) for target in (base, *rivals)}, turns)
    return [speed_up(times[base], times[rival]) for rival in rivals]
