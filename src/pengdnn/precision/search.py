"""Picks as many savings as an error limit allows."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import TypeVar

S = TypeVar("S", bound=Hashable)


def affordable(
    worth: Mapping[S, float], error_with: Callable[[Collection[S]], float], limit: float
) -> set[S]:
    """A set of savings that was tried and kept within the limit, or else an empty one.

    Independent errors add as squares, so the first to go is the one with the most squared error
    for its worth. Whatever then fits again comes back. It takes at most three trials a saving.
    """
    chosen = set(worth)
    if error_with(chosen) <= limit:
        return chosen
    dearest_last = sorted(worth, key=lambda saving: error_with([saving]) ** 2 / worth[saving])
    dropped = []
    while chosen:
        dropped.append(dearest_last.pop())
        chosen.remove(dropped[-1])
        if error_with(chosen) <= limit:
            break
    for saving in reversed(dropped[:-1]):
        if error_with(chosen | {saving}) <= limit:
            chosen.add(saving)
    return chosen
