"""Cuts a host's graph into regions, such that no path leaves a region and comes back to it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def find_regions(
    predecessors: Mapping[N, Iterable[N]], fusible: Mapping[N, Hashable]
) -> list[list[N]]:
    """Groups of fusible nodes with equal contexts, which `fusible` maps them to.

    `predecessors` lists all nodes in order. Each goes into the latest region that it can, so
    that lookups land with the layer that reads them. Branches that never meet share a region too,
    as one call costs less than several.
    """
    lead: dict[N, int] = defaultdict(int)  # How many regions must follow a node's own.
    for node in reversed(list(predecessors)):
        for earlier in predecessors[node]:
            is_boundary = node in fusible and fusible.get(earlier, _NONE) != fusible[node]
            lead[earlier] = max(lead[earlier], lead[node] + is_boundary)

    regions: dict[Hashable, list[N]] = defaultdict(list)
    for node in filter(fusible.__contains__, predecessors):
        regions[lead[node], fusible[node]].append(node)
    return list(regions.values())


_NONE = object()
