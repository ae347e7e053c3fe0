"""Cuts a host's graph into regions, such that no path leaves a region and comes back to it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def find_regions(
    predecessors: Mapping[N, Iterable[N]], fusible: Mapping[N, Hashable]
) -> list[list[N]]:
    """Connected groups of fusible nodes with equal contexts, which `fusible` maps them to.

    `predecessors` lists all nodes in order. Each goes into the latest region that it can, so
    that lookups land with the layer that reads them.
    """
    lead: dict[N, int] = defaultdict(int)  # How many regions must follow a node's own.
    for node in reversed(list(predecessors)):
        for earlier in predecessors[node]:
            is_boundary = node in fusible and fusible.get(earlier, _NONE) != fusible[node]
            lead[earlier] = max(lead[earlier], lead[node] + is_boundary)

    leader = {node: node for node in fusible}

    def find(node: N) -> N:
        while leader[node] != node:
            leader[node] = node = leader[leader[node]]
        return node

    for node in fusible:
        for earlier in predecessors[node]:
            if earlier in fusible and lead[earlier] == lead[node]:
                leader[find(earlier)] = find(node)

    regions: dict[N, list[N]] = defaultdict(list)
    for node in predecessors:
        if node in fusible:
            regions[find(node)].append(node)
    return list(regions.values())


_NONE = object()
