"""Grappler rewrites a graph's arithmetic when it is loaded, and cannot see inside a region.

`mirror` makes the rewrites that can be foreseen. `doubts` finds those that cannot, whose nodes
then stay where Grappler sees them. docs/numerics.md lists both. `ports` works around a bug.
"""

from collections.abc import Container

from pengdnn.bridges.tensorflow.model.body import Library
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.prepare.grappler import doubts, mirror
from pengdnn.bridges.tensorflow.prepare.grappler.doubts import BY_SHAPES
from pengdnn.bridges.tensorflow.prepare.grappler.ports import guard_ports
from pengdnn.bridges.tensorflow.translate.chains import Chains

__all__ = ["BY_SHAPES", "follow_grappler", "guard_ports"]


def follow_grappler(
    scope: Scope, library: Library, chains: Chains, sealed: Container[str]
) -> tuple[set[str], dict[str, str]]:
    """Gives the nodes that lead to a step, and those that must stay, with the reason.

    It edits the scope, but bypasses no node in `sealed`.
    """
    mirror.mirror_rewrites(mirror.Editor(scope, library, sealed))
    exact = chains.of(scope)
    mirror.stabilise_near_one(mirror.Editor(scope, library, sealed), exact)
    return exact, doubts.left_to_grappler(scope, exact)
