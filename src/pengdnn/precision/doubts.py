"""Tells a difference that rounding explains from a fault.

Two scores that nearly tie may swap, a sum near a threshold may cross it, and a sum whose terms
cancel may keep no digit. The source does the same when its own rounding is disturbed, and only in
those places. So a difference is excused if the shaken source gives both models' values there.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.precision.answers import Answer, Call, distance

# The error strength of each run. A tie shows both sides within a few; only a fault uses them all.
# Weak errors find what strong ones jump over, such as two sums that are exactly equal.
STRENGTHS = (1.0,) * 16 + (1 / 16, 1 / 64, 1 / 4, 1.0) * 12
_WIDENING = 4

Shaken = Callable[[Call, float], list[NDArray[Any]] | None]
"""The results of a call with errors of some strength up to 1, or None if it is rejected."""


def remaining(run: Shaken, call: Call, doubts: list["Doubt"]) -> "Doubt | None":
    for strength in STRENGTHS:
        if (results := run(call, strength)) is not None:
            doubts = [each for each in doubts if not each.settles(results[each.answer.position])]
        if not doubts or (results is None and call.probe):
            return None
    return doubts[0]


class Doubt:
    """One answer that differs, and what the shaken source has given so far in those places."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self._at = answer.differing()
        self._old, self._new = answer.old.ravel()[self._at], answer.new.ravel()[self._at]
        self._tolerance = answer.tolerance[self._at]
        self._gave_old, self._gave_new, self._has_left, self._is_scattered = np.zeros(
            (4, len(self._at)), bool
        )
        self._first: NDArray[Any] | None = None
        self._second = self._old.copy()
        """The first value that is unlike the first."""
        self._spread = np.zeros(len(self._at))
        self._outcomes: list[NDArray[Any]] = []
        """Up to three whole results that are unlike each other."""

    def settles(self, result: NDArray[Any]) -> bool:
        if len(self._outcomes) < 3 and not any(self._same(result, x) for x in self._outcomes):
            self._outcomes.append(result)
        if len({each.shape for each in self._outcomes}) > 1:
            return self._settles_whole()
        if not self.answer.is_alike or result.shape != self.answer.old.shape:
            return False
        self._note(result.ravel()[self._at])
        return not self.positions().size

    def positions(self) -> NDArray[np.intp]:
        """The positions whose difference is not explained yet."""
        # With many outcomes, as in a tie of many, no run need give ours. It must be in their range.
        # A probe's errors can span many buckets, so there even two outcomes count as many.
        has_many = self._has_left if self.answer.call.probe else self._is_scattered
        reach = _WIDENING * self._spread.max(initial=0, where=has_many)
        is_in_range = has_many & (distance(self._old, self._new) <= reach)
        return np.compress(~((self._gave_old & self._gave_new) | is_in_range), self._at)

    def _note(self, values: NDArray[Any]) -> None:
        def is_near(others: NDArray[Any]) -> NDArray[np.bool_]:
            return distance(values, others) <= self._tolerance

        self._first = values if self._first is None else self._first
        self._gave_old |= is_near(self._old)
        self._gave_new |= is_near(self._new)
        self._spread = np.maximum(self._spread, distance(values, self._first))
        is_other = ~is_near(self._first)
        self._is_scattered |= is_other & self._has_left & ~is_near(self._second)
        self._second = np.where(self._has_left, self._second, values)
        self._has_left |= is_other

    def _settles_whole(self) -> bool:
        """Rounding decides the very shape, as it does for the rows above a threshold."""
        old, new = self.answer.old, self.answer.new
        if len(self._outcomes) == 3 or self.answer.call.probe:
            return (old.dtype, old.ndim) == (new.dtype, new.ndim)
        return all(any(self._same(x, each) for each in self._outcomes) for x in (old, new))

    def _same(self, a: NDArray[Any], b: NDArray[Any]) -> bool:
        return replace(self.answer, old=a, new=b).agrees
