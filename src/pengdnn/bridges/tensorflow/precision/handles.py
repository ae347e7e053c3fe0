"""Follows variables' handles through all of a model's graphs, served or not."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import trackable_object_graph_pb2

from pengdnn.bridges.tensorflow.model.body import (
    CALLS,
    Body,
    Library,
    Node,
    Tensor,
    read_function,
    read_graph,
)
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel, functions_in
from pengdnn.bridges.tensorflow.op_library import OP_NAME

TOP = ""
READS = ("ReadVariableOp", "ResourceGather")
WRITE = "AssignVariableOp"
_BLIND_TO_TYPE = (OP_NAME, "VarIsInitializedOp", "DisableCopyOnRead")
_UNKNOWN = ""

Origin = str | int
"""A variable's node in the top graph, or in the object graph."""


@dataclass
class Uses:
    """The uses of one variable. Each graph is named as in `Handles.bodies`."""

    holders: list[tuple[str, str]] = field(default_factory=list)
    """The graphs and nodes that give its handle: its own, and functions' arguments."""
    accesses: list[tuple[str, Node]] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)
    """Its keys in the checkpoint."""
    objects: list[int] = field(default_factory=list)
    obstacle: str = ""
    """Why its type cannot be changed."""


class Handles:
    def __init__(self, model: SavedModel) -> None:
        self.model, self.library = model, Library(model.meta_graph)
        self.bodies = {TOP: read_graph(model.meta_graph.graph_def, self.library)}
        self.uses: dict[str, Uses] = defaultdict(Uses)
        """By the variable's node in the top graph."""
        self._origins: dict[str, dict[str, set[Origin]]] = defaultdict(lambda: defaultdict(set))
        self._consumers: dict[tuple[str, str], list[Node]] = defaultdict(list)
        self._follow()
        for graph, holders in self._origins.items():
            for holder, origins in holders.items():
                self._note_keys(graph, holder, origins)
        for graph, holders in self._origins.items():
            for holder, origins in holders.items():
                self._note_uses(graph, holder, origins)

    def restore_path(self, graph: str, write: Node) -> list[Tensor]:
        """The tensors from a RestoreV2 to the value that is written. Empty for any other write."""
        nodes, path = self.bodies[graph].nodes, [write.inputs[1]]
        while nodes[path[0].node].op == "Identity":
            path.insert(0, nodes[path[0].node].inputs[0])
        return path if nodes[path[0].node].op == "RestoreV2" else []

    def _follow(self) -> None:
        functions = self.library.functions
        for node in self.bodies[TOP].nodes.values():
            if node.op == "VarHandleOp":
                self._origins[TOP][node.name].add(node.name)
        for name, saved in self.model.meta_graph.object_graph_def.concrete_functions.items():
            arguments = functions[name].signature.input_arg[::-1]
            for position, argument in enumerate(arguments):
                bound = saved.bound_inputs[::-1][position : position + 1]
                if argument.type == tf.resource:
                    self._origins[name][argument.name].update(bound or [_UNKNOWN])

        callees = {
            name: [f for node in function.node_def for f in functions_in(node) if f in functions]
            for name, function in functions.items()
        }
        for graph in TOP, *reversed(list(TopologicalSorter(callees).static_order())):
            if graph != TOP:
                self.bodies[graph] = read_function(functions[graph], self.library)
            for node in self.bodies[graph].nodes.values():
                self._hand_on(graph, node)

    def _hand_on(self, graph: str, node: Node) -> None:
        callee = self.library.functions.get(node.attr("f").func.name) if node.op in CALLS else None
        for position, tensor in enumerate(node.inputs):
            if callee is None:
                self._consumers[graph, tensor.node].append(node)
            elif (argument := callee.signature.input_arg[position]).type == tf.resource:
                origins = self._origins[graph].get(tensor.node, {_UNKNOWN})
                self._origins[callee.signature.name][argument.name] |= origins

    def _note_keys(self, graph: str, holder: str, origins: set[Origin]) -> None:
        for node in self._consumers[graph, holder]:
            if node.op == WRITE and (path := self.restore_path(graph, node)):
                key, piece = _restored(self.bodies[graph], path[0])
                for uses in (self.uses[name] for name in origins if isinstance(name, str)):
                    uses.keys.add(key)
                    uses.objects = self._objects[key]
                    uses.obstacle = "it is one part of a partitioned variable" if piece else ""

    def _note_uses(self, graph: str, holder: str, origins: set[Origin]) -> None:
        names = {o if isinstance(o, str) else self._owners.get(o, _UNKNOWN) for o in origins}
        for uses in map(self.uses.__getitem__, names):
            uses.holders.append((graph, holder))
            if len(names) > 1 or Tensor(holder) in self.bodies[graph].results:
                uses.obstacle = f"the function {graph!r} treats it like other variables"
            for node in self._consumers[graph, holder]:
                if node.op in (*READS, WRITE):
                    uses.accesses.append((graph, node))
                elif node.op not in _BLIND_TO_TYPE:
                    uses.obstacle = f"the model's {node.op} node {node.name!r} needs it as it is"

    @cached_property
    def _owners(self) -> dict[int, str]:
        return {number: name for name, uses in self.uses.items() for number in uses.objects}

    @cached_property
    def _objects(self) -> dict[str, list[int]]:
        """The object graph's nodes, by checkpoint key. Checkpoint and model number them alike."""
        found = defaultdict(list)
        if self.model.meta_graph.HasField("object_graph_def"):
            stored = tf.train.load_variable(
                str(self.model.checkpoint), "_CHECKPOINTABLE_OBJECT_GRAPH"
            )
            objects = trackable_object_graph_pb2.TrackableObjectGraph.FromString(stored).nodes
            for number, node in enumerate(objects):
                for attribute in node.attributes:
                    found[attribute.checkpoint_key].append(number)
        return found


def _restored(body: Body, tensor: Tensor) -> tuple[str, str]:
    """The key that a RestoreV2's output is read from, and which slice of it."""

    def text(source: Any) -> str:
        if source.op != "Const":
            return "?"
        return str(tf.make_ndarray(source.attr("value").tensor)[tensor.port].decode())

    _, keys, slices = (body.nodes[each.node] for each in body.nodes[tensor.node].inputs)
    return text(keys), text(slices)
