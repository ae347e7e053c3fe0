"""Has regions find their variables and tables in the session by name.

Otherwise each costs a node on every request, which can be more than the fused model itself.
"""

from collections.abc import Container
from enum import IntEnum

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import Body, Node
from pengdnn.bridges.tensorflow.op_library import OP_NAME

_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # ResourceHandle::ANONYMOUS_NAME


class Kind(IntEnum):
    """By the op of a resource's node. Stored models hold these numbers."""

    VarHandleOp = 0
    VariableV2 = 1
    HashTableV2 = 2


FOR_ANY_LOADER = Kind.VariableV2, Kind.HashTableV2
"""`tf.saved_model.load` runs a TF1 model's top graph, but with anonymous resource variables."""


def name_resources(top: Body, kinds: Container[Kind]) -> None:
    for region in top.nodes.values():
        if region.op == OP_NAME and not region.attr("variables").list.s:
            _name_inputs(region, [top.nodes[tensor.node] for tensor in region.inputs], kinds)


def _name_inputs(region: Node, sources: list[Node], kinds: Container[Kind]) -> None:
    names = [_name_of(node, kinds) for node in sources]
    attributes, passed = region.proto.attr, [i for i, name in enumerate(names) if not name]
    types = attributes["Tin"].list.type
    region.inputs, types[:] = [region.inputs[i] for i in passed], [types[i] for i in passed]
    attributes["variables"].list.s[:] = names
    numbers = [Kind[node.op] if name else 0 for node, name in zip(sources, names, strict=True)]
    if any(numbers):
        attributes["variable_kinds"].list.i[:] = numbers
        attributes["shared_name"].s = f"{region.name}|".encode()  # The op says why.
    for node, number in zip(sources, numbers, strict=True):
        if number is Kind.HashTableV2:  # Or `tf.saved_model.load` would give it a name of its own.
            node.proto.attr["use_node_name_sharing"].b = True


def _name_of(node: Node, kinds: Container[Kind]) -> bytes:
    """Empty unless the resource is in this device's default container under a name of its own."""
    if (kind := Kind.__members__.get(node.op)) is None or kind not in kinds:
        return b""
    device, name = tf.DeviceSpec.from_string(node.proto.device), node.attr("shared_name").s
    is_local = (
        device.job is None and device.device_type in (None, "CPU") and not device.device_index
    )
    if node.controls or node.attr("container").s or not is_local or name == _ANONYMOUS:
        return b""
    return (b"" if name else node.name.encode()) if kind is Kind.VariableV2 else bytes(name)
