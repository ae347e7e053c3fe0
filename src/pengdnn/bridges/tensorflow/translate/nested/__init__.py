"""Nodes that hold other nodes: loops and branches. Those are translated in a `Frame`."""

from collections.abc import Callable, Sequence

from pengdnn.bridges.tensorflow.model.body import Library
from pengdnn.bridges.tensorflow.model.clusters import LOOP
from pengdnn.bridges.tensorflow.translate.nested.branches import translate_branches
from pengdnn.bridges.tensorflow.translate.nested.loops import translate_cluster
from pengdnn.bridges.tensorflow.translate.ops import Call
from pengdnn.ir import Value

NESTED: dict[str, Callable[[Call, Library], Sequence[Value]]] = {
    LOOP: translate_cluster,
    **dict.fromkeys(("If", "StatelessIf"), translate_branches),
}
