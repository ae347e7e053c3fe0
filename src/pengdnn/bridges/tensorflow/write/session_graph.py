"""Strips the plumbing from the way that a session takes through a TF2 model.

A session runs the top graph, which calls a signature's function. That costs a node for each input
and two for each variable's handle, on every request, which can be more than the fused model itself.
`tf.saved_model.load` needs the function and the handles, since its variables are anonymous, but it
never runs the top graph. So there the calls are inlined, and regions find their variables by name.
"""

from collections.abc import Container, Iterable
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import (
    Body,
    Library,
    Node,
    read_function,
    read_graph,
    write_graph,
)
from pengdnn.bridges.tensorflow.model.inlining import has_v1_control_flow, splice
from pengdnn.bridges.tensorflow.op_library import OP_NAME

_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # ResourceHandle::ANONYMOUS_NAME


def is_never_inlined(function: Any, library: Library) -> bool:
    """Grappler keeps a call whose function has a stateful node that nothing waits for.

    It then knows the declared shapes of the arguments, unlike those of a session's feeds.
    """
    body = read_function(function, library)
    needed = set(body.ancestors([*(tensor.node for tensor in body.results), *body.must_run]))
    callees = filter(None, map(library.callee, body.nodes.values()))
    return any(n.definition.is_stateful and n not in needed for n in body.nodes.values()) or any(
        is_never_inlined(callee, library) for callee in callees
    )


def streamline(meta_graph: Any, calls: Iterable[str], whole: Container[str]) -> None:
    """`calls` are the top graph's nodes that call a function with regions. Some stay `whole`."""
    library = Library(meta_graph)
    top = read_graph(meta_graph.graph_def, library)
    if has_v1_control_flow(top):
        return
    for call in [top.nodes[name] for name in calls]:
        callee = read_function(library.callee(call), library)
        if call.name in whole:
            call.proto.attr["_noinline"].b = True
        elif call.ports and not has_v1_control_flow(callee):
            _inline(top, call, callee, library)
    for node in top.nodes.values():
        if node.op == OP_NAME and not node.attr("variables").list.s:
            _name_variables(top, node)
    write_graph(top, meta_graph.graph_def)


def _inline(top: Body, call: Node, callee: Body, library: Library) -> None:
    """The outputs keep their names, which signatures and clients know."""
    alias = library.node(node_def_pb2.NodeDef(name=call.name, op="IdentityN"))
    alias.proto.attr["T"].list.type.extend(port.dtype for port in call.ports)
    if shapes := call.attr("_output_shapes"):
        alias.proto.attr["_output_shapes"].CopyFrom(shapes)
    alias.inputs = list(splice(top, call, callee, library).values())
    alias.controls = top.nodes[call.name].controls
    top.nodes[call.name] = alias


def _name_variables(top: Body, region: Node) -> None:
    names = [_shared_name(top.nodes[tensor.node]) for tensor in region.inputs]
    passed = [i for i, name in enumerate(names) if not name]
    types = region.proto.attr["Tin"].list.type
    region.inputs, types[:] = [region.inputs[i] for i in passed], [types[i] for i in passed]
    region.proto.attr["variables"].list.s[:] = names


def _shared_name(node: Node) -> bytes:
    """Empty unless the variable is in this device's default container under its own name."""
    device = tf.DeviceSpec.from_string(node.proto.device)
    is_local = (
        device.job is None and device.device_type in (None, "CPU") and not device.device_index
    )
    if node.op != "VarHandleOp" or node.controls or node.attr("container").s or not is_local:
        return b""
    name: bytes = node.attr("shared_name").s
    return b"" if name == _ANONYMOUS else name
