"""Walks over a host's graph, which may hold loops, and chains too long for recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def reached(roots: Iterable[N], earlier: Callable[[N], Iterable[N]]) -> list[N]:
    """The roots and all that `earlier` leads to, each node after those that it leads to."""
    seen, order = set[N](), list[N]()
    stack = [(node, False) for node in reversed(list(roots))]
    while stack:
        node, is_expanded = stack.pop()
        if is_expanded:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((each, False) for each in reversed(list(earlier(node))))]
    return order
