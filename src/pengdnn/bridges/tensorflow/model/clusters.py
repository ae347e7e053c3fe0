"""A loop with all that belongs to it, as one node: its frame or its While, and its lists."""

from dataclasses import dataclass, field, replace

from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor

LOOP = "Loop"
"""Its op, which only a plan knows. No model is written with one."""
WHILES = ("While", "StatelessWhile")


def is_list_op(node: Node) -> bool:
    return node.op.startswith(("TensorList", "TensorArray"))


@dataclass(eq=False)
class Cluster(Node):
    members: list[Node] = field(default_factory=list)
    outside: list[Tensor] = field(default_factory=list)
    """What the members call each of its inputs."""
    results: list[Tensor] = field(default_factory=list)
    """The members' tensor behind each of its outputs."""

    def rewired_members(self) -> list[Node]:
        """Copies that read what the cluster reads now."""
        now = dict(zip(self.outside, self.inputs, strict=True))
        return [replace(n, inputs=[now.get(t, t) for t in n.inputs]) for n in self.members]

    def spelled_out(self, library: Library) -> list[Node]:
        """Nodes that TensorFlow can run. The last has the cluster's name and outputs."""
        alias = library.node(node_def_pb2.NodeDef(name=self.name, op="IdentityN"))
        alias.proto.attr["T"].list.type.extend(port.dtype for port in self.ports)
        alias.inputs = list(self.results)
        return [*self.rewired_members(), alias]
