"""Strips the plumbing from the way that a session takes through a model.

In a TF2 model, a session runs the top graph, which calls a signature's function. That costs a node
for each input and two for each variable's handle, which can be more than the fused model itself.
`tf.saved_model.load` needs the function and the handles, since its variables are anonymous, but it
never runs the top graph. So there the calls are inlined, and regions find their variables by name.
"""

from collections.abc import Container, Iterable
from typing import Any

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
from pengdnn.bridges.tensorflow.write.named_resources import FOR_ANY_LOADER, Kind, name_resources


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
    name_resources(top, set(Kind))
    write_graph(top, meta_graph.graph_def)


def streamline_tf1(meta_graph: Any) -> None:
    top = read_graph(meta_graph.graph_def, Library(meta_graph))
    name_resources(top, FOR_ANY_LOADER)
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
