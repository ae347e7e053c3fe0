"""What can be done with each of a host's nodes."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Generic

from pengdnn.ir import Unsupported
from pengdnn.partition.walks import N


class Role(Enum):
    HOST = auto()
    """The framework runs it."""
    FUSIBLE = auto()
    """It belongs to one region."""
    FREE = auto()
    """It costs nothing to run: sizes, constants, work on weights, and views. Every region that
    reads it has its own copy, and it stays in the graph if the host reads it."""


class Verdicts(Generic[N]):
    """The role of each node. A bridge's analysis extends it."""

    def __init__(self, has_host: bool = True) -> None:
        self._has_host, self.doubts = has_host, list[N]()
        self.roles: dict[N, Role] = {}
        """In the order of judging, in which a node comes after its operands."""
        self.reasons: dict[N, str] = {}
        """Why a node stays with the host. Inputs and the like need no reason."""

    def judge(self, node: N, examine: Callable[[], Role]) -> bool:
        """Returns False if `examine` raises Unsupported. The node then stays, for that reason."""
        self.roles[node] = Role.HOST
        try:
            self.roles[node] = examine()
        except Unsupported as refusal:
            self.reasons[node] = str(refusal)
            return False
        return True

    def leaves_in_doubt(self, node: N) -> bool:
        """For a node whose bits may not be the host's. With no host, it is only noted."""
        self.doubts.append(node)
        return self._has_host
