"""Seeded random graphs in which a last bit shows: steps after arithmetic, on awkward values.

A graph is a function of a host and of three inputs, so the neutral graph and both bridges run the
same ones. Sums are taken only of small whole numbers before a step, which makes them exact in any
order. A step's result must then equal the oracle's, with no tolerance.
"""

import os

from support.sensitive.graphs import Graph, assert_same
from support.sensitive.requests import REQUEST_SIZES, WEIGHTS, WIDTH, request

__all__ = ["REQUEST_SIZES", "WEIGHTS", "WIDTH", "Graph", "assert_same", "groups", "request"]


def groups(variable, default, size):
    """The seeds that an environment variable names as FIRST:END, in groups to compile together."""
    first, end = map(int, os.environ.get(variable, default).split(":"))
    return [range(start, min(start + size, end)) for start in range(first, end, size)]
