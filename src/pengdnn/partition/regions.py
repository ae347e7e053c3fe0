"""Cuts a host's graph into regions, such that no path leaves a region and comes back to it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar

from pengdnn.partition.roles import Role, Verdicts
from pengdnn.partition.walks import N, reached

T = TypeVar("T", bound=Hashable)


class Host(ABC, Generic[N, T]):
    """Facts about a framework's graph of nodes N, which read and make tensors T."""

    @abstractmethod
    def predecessors(self, node: N) -> Iterable[N]:
        """The nodes that must run first: those that it reads, and any that it only waits for."""

    @abstractmethod
    def reads(self, node: N) -> Iterable[T]: ...

    @abstractmethod
    def makes(self, node: N) -> Iterable[T]: ...

    def results(self) -> Mapping[T, N]:
        """The graph's outputs, each with its node. None are needed if a node reads them all."""
        return {}

    def keeps_its_order(self, node: N) -> bool:
        """Whether the node must run after all earlier nodes for which this holds."""
        return False

    def context(self, node: N) -> Hashable:
        """Nodes share a region only if theirs are equal."""
        return None

    def objection(self, group: Sequence[N]) -> str | None:
        """Why nodes that could form a region should stay with the host, if they should."""
        return None


class Partition(Generic[N, T]):
    def __init__(self, host: Host[N, T], verdicts: Verdicts[N]) -> None:
        """Where the host objects to a group, its nodes get that reason in `verdicts`."""
        self._host, self._roles = host, verdicts.roles
        self.groups: list[list[N]] = []
        """The fusible nodes of each region, operands first."""
        needs = self._needs()
        contexts = {node: host.context(node) for node in needs if self._roles[node] is Role.FUSIBLE}
        for group in _grouped(needs, contexts):
            if objection := host.objection(group):
                verdicts.reasons |= dict.fromkeys(group, objection)
            else:
                self.groups.append(group)

        self.fused = {node for group in self.groups for node in group}
        roots = [*(node for node in needs if node not in self.fused), *host.results().values()]
        kept = reached(roots, lambda node: () if node in self.fused else host.predecessors(node))
        self.hosted = [node for node in kept if node not in self.fused]
        """What the host still runs. That includes the free nodes that its other nodes read."""

    def with_free_operands(self, group: Iterable[N]) -> list[N]:
        """The group and the free nodes of which its region needs a copy, operands first."""
        found = set(reached(group, lambda n: filter(self._is_free, self._host.predecessors(n))))
        return [node for node in self._roles if node in found]

    def outputs(self, region_inputs: Iterable[T]) -> list[list[T]]:
        """For each group, its tensors that the host reads or that are inputs of any region."""
        host = self._host
        read = {*region_inputs, *host.results(), *(t for n in self.hosted for t in host.reads(n))}
        return [[t for n in group for t in host.makes(n) if t in read] for group in self.groups]

    def _is_free(self, node: N) -> bool:
        return self._roles.get(node) is Role.FREE

    def _needs(self) -> dict[N, dict[N, None]]:
        """The graph without its free nodes: a node that reads one needs what that one needs."""
        needs: dict[N, dict[N, None]] = {}
        last_in_order: dict[N, None] = {}
        for node in self._roles:
            needs[node] = {}
            for earlier in filter(self._roles.__contains__, self._host.predecessors(node)):
                needs[node] |= needs.get(earlier, {}) if self._is_free(earlier) else {earlier: None}
            if self._host.keeps_its_order(node):
                needs[node] |= last_in_order
                last_in_order = {node: None}
        return {node: earlier for node, earlier in needs.items() if not self._is_free(node)}


def _grouped(needs: Mapping[N, Iterable[N]], contexts: Mapping[N, Hashable]) -> list[list[N]]:
    """Groups of the fusible nodes, which are the keys of `contexts`.

    Each node goes into the latest region that it can, so that lookups land with the layer that
    reads them. Branches that never meet share a region too, as one call costs less than several.
    """
    regions_after: dict[N, int] = defaultdict(int)
    for node in reversed(list(needs)):
        for earlier in needs[node]:
            starts_a_region = node in contexts and (
                earlier not in contexts or contexts[earlier] != contexts[node]
            )
            count = regions_after[node] + starts_a_region
            regions_after[earlier] = max(regions_after[earlier], count)

    groups: dict[Hashable, list[N]] = defaultdict(list)
    for node, context in contexts.items():
        groups[regions_after[node], context].append(node)
    return list(groups.values())
