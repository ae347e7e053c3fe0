"""Gathers each loop into one node, which then fuses or stays as a whole."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2, op_def_pb2

from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.model.clusters import LOOP, WHILES, Cluster, is_list_op
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.model.variables import READERS
from pengdnn.bridges.tensorflow.prepare.new_nodes import alias
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.partition.roles import Role
from pengdnn.partition.walks import reached

_DEFINITION = op_def_pb2.OpDef(
    name=LOOP, output_arg=[{"name": "outputs", "type_list_attr": "Tout"}]
)


class Loops:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._nodes = scope, scope.body.nodes
        self._clusters: list[Cluster] = []
        self.reasons: dict[str, str] = {}
        """For the nodes of those that stay."""

    def gather(self) -> None:
        """A loop that has no kernel is left as it was."""
        for seeds in list(self._seeds()):
            if self._scope.signatures.keys() >= seeds:
                self._gather(list(map(self._unnamed, self._members(seeds))))
        if self._clusters:
            analysis = Analysis(self._scope)
            for node in self._scope.served():
                analysis.visit(node)
            self.release(
                analysis, {n for n, role in analysis.roles.items() if role is not Role.HOST}
            )

    def release(self, analysis: Analysis, fused: set[str]) -> bool:
        """Gives TensorFlow the loops that are not fused. Returns whether there were any."""
        left = [
            c for c in self._clusters if c.name in self._scope.signatures and c.name not in fused
        ]
        for cluster in left:
            reason = analysis.reasons.get(cluster.name, "a node that stays reads it")
            self.reasons |= {member.name: reason for member in cluster.members}
            self._dissolve(cluster)
        if left:
            self._scope.trace()
        return bool(left)

    def finish(self) -> None:
        """After regions have replaced them. Nodes that no signature runs may still read one."""
        for cluster in [c for c in self._clusters if c.name in self._nodes]:
            self._dissolve(cluster)

    def _seeds(self) -> Iterator[set[str]]:
        frames: dict[bytes, set[str]] = defaultdict(set)
        for node in self._scope.served():
            if node.op in WHILES:
                yield {node.name}
            elif node.op == "Enter":
                frames[node.attr("frame_name").s].add(node.name)
        readers = self._readers() if frames else {}
        for enters in frames.values():
            yield set(reached(enters, lambda n: () if self._nodes[n].op == "Exit" else readers[n]))

    def _readers(self) -> dict[str, list[str]]:
        readers: dict[str, list[str]] = defaultdict(list)
        for node in self._scope.served():
            for name in node.predecessors:
                readers[name].append(node.name)
        return readers

    def _members(self, seeds: set[str]) -> list[Node]:
        """The loop, the ops on its lists, and whatever lies between those."""
        nodes, readers = self._nodes, self._readers()

        def list_neighbours(name: str) -> Iterator[str]:
            yield from (t.node for t in nodes[name].inputs if self._holds_a_list(t))
            for reader in readers[name]:
                own = (t for t in nodes[reader].inputs if t.node == name)
                yield from [reader] * any(map(self._holds_a_list, own))

        core = set(reached(seeds, list_neighbours))
        between = set(reached(core, readers.__getitem__))
        between.intersection_update(node.name for node in self._scope.body.ancestors(core))
        return [node for node in self._scope.served() if node.name in between]

    def _unnamed(self, member: Node) -> Node:
        """A TF1 signature may name a loop's result. An Identity then keeps that name."""
        scope, tensor = self._scope, Tensor(member.name)
        if scope.body.function or tensor not in scope.results or len(member.ports) > 1:
            return member
        renamed = replace(member, proto=copy.copy(member.proto))
        renamed.proto.name = scope.body.unique_name(f"{member.name}/own")
        self._nodes[renamed.name] = renamed
        self._nodes[member.name] = alias(
            member.name, member, 0, Tensor(renamed.name), scope.library
        )
        for node in scope.served():
            node.inputs = [Tensor(renamed.name) if t == tensor else t for t in node.inputs]
        scope.trace()
        return renamed

    def _holds_a_list(self, tensor: Tensor) -> bool:
        """A TensorArray goes by a handle and by a float, its flow."""
        node = self._nodes[tensor.node]
        while node.op in ("Exit", "Switch", "Merge", "Enter", "Identity"):
            tensor = min(node.inputs[: 1 + (node.op == "Merge")], key=self._is_back_edge)
            node = self._nodes[tensor.node]
        makes_one = node.op in ("TensorArrayV3", "TensorArrayScatterV3", "TensorArrayWriteV3")
        return makes_one or node.ports[tensor.port].dtype == tf.variant

    def _is_back_edge(self, tensor: Tensor) -> bool:
        return self._nodes[tensor.node].op == "NextIteration"

    def _gather(self, members: list[Node]) -> None:
        scope, body, names = self._scope, self._scope.body, {node.name for node in members}
        others = [node for node in scope.served() if node.name not in names]
        outside = list(dict.fromkeys(t for n in members for t in n.inputs if t.node not in names))
        read = [*(tensor for node in others for tensor in node.inputs), *scope.results]
        results = list(dict.fromkeys(tensor for tensor in read if tensor.node in names))
        if reason := self._obstacle(members, outside):
            self.reasons |= dict.fromkeys(names, reason)
            return
        loop = next(node for node in members if node.op in (*WHILES, "LoopCond"))
        proto = node_def_pb2.NodeDef(name=body.unique_name(f"{loop.name}/loop"), op=LOOP)
        proto.attr["Tout"].list.type.extend(
            self._nodes[t.node].ports[t.port].dtype for t in results
        )
        waits = list(dict.fromkeys(c for n in members for c in n.controls if c not in names))
        cluster = Cluster(proto, _DEFINITION, list(outside), waits, members, outside, results)
        self._clusters.append(self._nodes.setdefault(cluster.name, cluster))  # type: ignore[arg-type]
        self._rewire(others, {t: Tensor(cluster.name, port) for port, t in enumerate(results)})
        for node in others:
            node.controls = list(
                dict.fromkeys(cluster.name if c in names else c for c in node.controls)
            )
        body.must_run = [cluster.name if name in names else name for name in body.must_run]
        for name in names if body.function else ():  # The top graph's collections list them.
            del self._nodes[name]
        scope.trace()

    def _obstacle(self, members: list[Node], outside: list[Tensor]) -> str:
        scope, names = self._scope, {node.name for node in members}
        named = set() if scope.body.function else {tensor.node for tensor in scope.results}
        if names & (scope.fed | named):
            return "a signature names one of its tensors"
        if not any(node.op in (*WHILES, "LoopCond") for node in members):
            return "it is part of another loop"
        for node in members:
            if scope.has_effect(node) and not (
                node.op in WHILES or is_list_op(node) or node.op in READERS
            ):
                return f"{node.op} in it has an effect"
        sources = (self._nodes[t.node] for t in outside if _is_handle(self._nodes[t.node], t.port))
        return "" if all(map(scope.is_weight, sources)) else "it uses a variable that may change"

    def _dissolve(self, cluster: Cluster) -> None:
        cluster = self._nodes.pop(cluster.name)  # type: ignore[assignment]
        self._clusters = [each for each in self._clusters if each.name != cluster.name]
        self._nodes.update({node.name: node for node in cluster.rewired_members()})
        outputs = (Tensor(cluster.name, port) for port in range(len(cluster.results)))
        self._rewire(list(self._nodes.values()), dict(zip(outputs, cluster.results, strict=True)))
        loops = [node.name for node in cluster.members if node.op in (*WHILES, "Exit")]

        def waits(names: list[str]) -> list[str]:
            return [own for name in names for own in (loops if name == cluster.name else [name])]

        for node in self._nodes.values():
            node.controls = waits(node.controls)
        self._scope.body.must_run = waits(self._scope.body.must_run)

    def _rewire(self, nodes: list[Node], moved: dict[Tensor, Tensor]) -> None:
        for node in nodes:
            node.inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
        self._scope.results[:] = [moved.get(tensor, tensor) for tensor in self._scope.results]


def _is_handle(node: Node, port: int) -> bool:
    return bool(node.ports[port].dtype == tf.resource)
