"""How far each output moves on the user's requests, and what that does to its ranking."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.errors import PengDNNError
from pengdnn.precision.answers import Answer, largest_error, widened
from pengdnn.requests.labels import Labels


@dataclass(frozen=True)
class Change:
    """How far one output of a signature moved."""

    signature: str
    output: str
    values: int
    changed: int
    max_abs_error: float | None
    """None, like the rest, where it does not apply."""
    rank_correlation: float | None
    auc_before: float | None
    auc_after: float | None


@dataclass(frozen=True)
class Recheck:
    requests: dict[str, int]
    """For each signature, how many fitted it."""
    max_error: float | None
    """The limit. None stands for float32's rounding."""
    max_abs_error: float
    outputs: list[Change]
    notes: list[str]
    """Differences from the source that the check accepted."""


def changes(answers: Iterable[Answer], labels: Labels) -> list[Change]:
    by_output = defaultdict(list)
    for answer in answers:
        if answer.call.is_given:
            by_output[answer.call.signature, answer.output].append(answer)
    found = [
        _change(*key, each, labels.get(key[1], labels.get(None))) for key, each in by_output.items()
    ]
    for name, truth in labels.items():
        if all(c.auc_before is None or name not in (None, c.output) for c in found):
            sizes = ", ".join(dict.fromkeys(f"{c.output!r} has {c.values}" for c in found))
            raise PengDNNError(
                f"there are {len(truth)} labels{f' for {name!r}' if name else ''}, and no such "
                f"output with a score for each: {sizes}"
            )
    return found


def _change(
    signature: str, output: str, answers: list[Answer], truth: NDArray[np.bool_] | None
) -> Change:
    # Where a threshold keeps another number of rows, no value has a counterpart.
    values, alike = sum(a.old.size for a in answers), [a for a in answers if a.is_alike]
    changed = values - sum(int(np.sum(answer.errors() == 0)) for answer in alike)
    if not (alike and answers[0].is_score):
        return Change(signature, output, values, changed, None, None, None, None)
    old = widened(np.concatenate([answer.old.ravel() for answer in alike]))
    new = widened(np.concatenate([answer.new.ravel() for answer in alike]))
    areas: list[float | None] = [None, None]
    # Of two classes, the second is the positive one.
    step = 2 if answers[0].old.ndim > 1 and answers[0].old.shape[-1] == 2 else 1
    if truth is not None and old.size in (len(truth), step * len(truth)):
        areas = [auc(scores.reshape(len(truth), -1)[:, -1], truth) for scores in (old, new)]
    largest, correlation = largest_error(alike), rank_correlation(old, new)
    return Change(signature, output, values, changed, largest, correlation, *areas)


def auc(scores: NDArray[Any], is_positive: NDArray[np.bool_]) -> float:
    """The chance that a positive row outranks a negative one."""
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    return float((_ranks(scores)[is_positive].mean() - (positives + 1) / 2) / negatives)


def rank_correlation(a: NDArray[Any], b: NDArray[Any]) -> float | None:
    """Spearman's, which needs two different values on each side."""
    ranks = [_ranks(a), _ranks(b)]
    return (
        float(np.asarray(np.corrcoef(ranks))[0, 1]) if len(a) and all(map(np.ptp, ranks)) else None
    )


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """Ranks from 1. Equal values share the mean of theirs."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts - 1) / 2)[group], np.float64)
