"""Lets the op find a session's variables by name.

In a session, each handle that is passed to a function costs two nodes on every request, which
for a model with dozens of tables is more than the fused model itself. `tf.saved_model.load` makes
anonymous variables, so it needs the handles; but it never runs the top graph of a TF2 model. So
the top graph gets a twin of each optimized function, whose regions name their variables.
"""

from copy import deepcopy
from typing import Any

import tensorflow as tf

from pengdnn.bridges.tensorflow.body import (
    Library,
    Node,
    read_function,
    read_graph,
    write_function,
    write_graph,
)
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.scopes import Scope

_ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # ResourceHandle::ANONYMOUS_NAME


def add_session_twin(meta_graph: Any, scope: Scope) -> None:
    library = Library(meta_graph)
    twin, top = deepcopy(library.functions[scope.name]), read_graph(meta_graph.graph_def, library)
    twin.signature.name = f"pengdnn_session{scope.name}"
    body = read_function(twin, library)
    names = {argument: _shared_name(source) for argument, source in scope.outer.items()}

    for node in body.nodes.values():
        if node.op == OP_NAME and not node.attr("variables").list.s:
            variables = [names.get(tensor.node, b"") for tensor in node.inputs]
            node.proto.attr["variables"].list.s[:] = variables
            _keep_inputs(node, [i for i, name in enumerate(variables) if not name])

    used = {name for node in body.nodes.values() for name in node.predecessors}
    used |= {tensor.node for tensor in body.results}
    kept = [
        i for i, a in enumerate(twin.signature.input_arg) if a.name in used or not names.get(a.name)
    ]
    write_function(body, twin)
    _keep_arguments(twin, kept)
    meta_graph.graph_def.library.function.append(twin)
    for call in map(top.nodes.__getitem__, scope.callers):
        call.proto.attr["f"].func.name = twin.signature.name
        call.proto.attr.pop("_read_only_resource_inputs", None)
        _keep_inputs(call, kept)
    write_graph(top, meta_graph.graph_def)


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


def _keep_inputs(node: Node, positions: list[int]) -> None:
    types = node.proto.attr["Tin"].list.type
    node.inputs, types[:] = [node.inputs[i] for i in positions], [types[i] for i in positions]


def _keep_arguments(function: Any, positions: list[int]) -> None:
    old = deepcopy(function)
    function.signature.ClearField("input_arg")
    function.arg_attr.clear()
    function.resource_arg_unique_id.clear()
    function.attr.pop("_input_shapes", None)  # The arguments' own attributes say the same.
    for new, position in enumerate(positions):
        function.signature.input_arg.append(old.signature.input_arg[position])
        if position in old.arg_attr:
            function.arg_attr[new].CopyFrom(old.arg_attr[position])
