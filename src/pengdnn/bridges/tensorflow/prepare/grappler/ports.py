"""Guards a region's results against a fault in Grappler.

Where it takes a monotonic function out from under a maximum or an argmax, it reconnects the first
output of the function's source, whichever output was meant. So the source must have only one.
"""

from collections.abc import Container

from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.prepare.grappler.sight import FALLING, IDLE_AT_TIMES, RISING

_EXTREMES = ("Max", "Min", "ArgMax", "ArgMin", "MaxPool", "MaxPoolV2", "MaxPool3D")
_SEGMENT_EXTREMES = ("SegmentMax", "SegmentMin", "UnsortedSegmentMax", "UnsortedSegmentMin")
_MAY_VANISH = {*RISING, *FALLING, *IDLE_AT_TIMES, "Pow", "Reshape"}


def guard_ports(scope: Scope, library: Library, regions: Container[str]) -> None:
    """`regions` names the nodes whose outputs need it."""
    body = scope.body

    def sources(node: Node) -> list[str]:
        return [tensor.node for tensor in node.inputs if body.nodes[tensor.node].op in _MAY_VANISH]

    def guarded(tensor: Tensor) -> Tensor:
        """Grappler would drop an Identity, but keeps a Snapshot."""
        dtype = body.nodes[tensor.node].ports[tensor.port].dtype
        name = body.unique_name(f"{tensor.node}/output{tensor.port}")
        proto = node_def_pb2.NodeDef(name=name, op="Snapshot", attr={"T": {"type": dtype}})
        body.nodes[name] = library.node(proto)
        body.nodes[name].inputs = [tensor]
        return Tensor(name)

    extremes = (node for node in scope.served() if node.op in _EXTREMES + _SEGMENT_EXTREMES)
    if below := body.walk([name for node in extremes for name in sources(node)], sources):
        for node in below:
            node.inputs = [guarded(t) if t.port and t.node in regions else t for t in node.inputs]
        scope.trace()
