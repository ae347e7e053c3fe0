"""Puts one op in the place of each region, and removes what is then unused."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2, op_def_pb2

from pengdnn.bridges.tensorflow.model.body import ARGUMENT, Library, Node, Tensor
from pengdnn.bridges.tensorflow.op_library import OP_NAME
from pengdnn.bridges.tensorflow.partition.regions import Region
from pengdnn.bridges.tensorflow.prepare.new_nodes import alias
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.write.flat_forms import flat_groups
from pengdnn.partition.roles import Role

# Enough of the op's definition to wire it up, so that `explain` needs no compiler.
_DEFINITION = op_def_pb2.OpDef(
    name=OP_NAME, output_arg=[{"name": "outputs", "type_list_attr": "Tout"}], is_stateful=True
)


def replace_regions(
    analysis: Analysis,
    regions: Sequence[Region],
    names: Sequence[str],
    library: Library,
    meta_graph: Any,
) -> list[Node]:
    """Returns the new nodes, whose `programs` and `fallback` are still to be filled in."""
    scope, body = analysis.scope, analysis.scope.body
    moved: dict[Tensor, Tensor] = {}
    owner: dict[str, str] = {}
    added = []
    for region, name in zip(regions, names, strict=True):
        node = _region_node(analysis, region, body.unique_name(name))
        body.nodes[node.name] = node
        added.append(node)
        moved |= {tensor: Tensor(node.name, port) for port, tensor in enumerate(region.outputs)}
        owner |= dict.fromkeys((member.name for member in region.nodes), node.name)

    def waits_for(names: list[str], waiter: str | None) -> list[str]:
        needed = (owner.get(name, name) for name in names)
        return [name for name in dict.fromkeys(needed) if name != waiter]

    # What no signature needs, such as a training loss, keeps reading the original nodes.
    for node in [*(n for n in scope.served() if n.name not in owner), *added]:
        node.inputs = [moved.get(tensor, tensor) for tensor in node.inputs]
        node.controls = waits_for(node.controls, node.name)
    if body.function is not None:
        body.results[:] = [moved.get(tensor, tensor) for tensor in body.results]
        body.must_run = waits_for(body.must_run, None)
    else:
        for tensor in filter(moved.__contains__, scope.results):  # Clients know these names.
            old = body.nodes[tensor.node]
            body.nodes[old.name] = alias(old.name, old, 0, moved[tensor], library)
    _sweep(analysis, set(owner), meta_graph)
    scope.trace()
    return added


def _region_node(analysis: Analysis, region: Region, name: str) -> Node:
    def dtype(tensor: Tensor) -> int:
        return analysis.nodes[tensor.node].ports[tensor.port].dtype

    proto, inputs = node_def_pb2.NodeDef(name=name, op=OP_NAME), region.inputs + region.spares
    proto.attr["Tin"].list.SetInParent()
    proto.attr["Tin"].list.type.extend(map(dtype, inputs))
    proto.attr["Tout"].list.type.extend(map(dtype, region.outputs))
    for tensor, value in zip(region.outputs, region.graph.outputs, strict=True):
        shape = tf.TensorShape([size if isinstance(size, int) else None for size in value.shape])
        if declared := analysis.nodes[tensor.node].declared_shape(tensor.port):
            shape = tf.TensorShape(declared) if not declared.unknown_rank else shape
        proto.attr["_output_shapes"].list.shape.append(shape.as_proto())
        proto.attr["shapes"].list.shape.append(_certain_shape(analysis, tensor).as_proto())
    for side, groups in zip(("inputs", "outputs"), flat_groups(analysis, region), strict=True):
        proto.attr[f"flat_{side}"].list.i.extend(groups)
    controls = [name for member in region.nodes for name in member.controls]
    return Node(proto, _DEFINITION, inputs, controls)


def _certain_shape(analysis: Analysis, tensor: Tensor) -> Any:
    """What holds for any request, since Grappler folds it into the nodes that follow."""
    node = analysis.nodes[tensor.node]
    if node.op not in ("MatMul", "BiasAdd") or analysis.roles[node.name] is Role.HOST:
        return tf.TensorShape(None)
    if node.op == "BiasAdd":
        return _certain_shape(analysis, node.inputs[0])
    has_weights = analysis.value(node.inputs[1]).is_static
    return tf.TensorShape([None, analysis.shape(tensor)[1] if has_weights else None])


def _sweep(analysis: Analysis, fused: set[str], meta_graph: Any) -> None:
    scope, body = analysis.scope, analysis.scope.body
    roots = [*(tensor.node for tensor in scope.results), *body.must_run]
    if body.function is not None:
        roots += [n.name for n in body.nodes.values() if n.op == ARGUMENT]
        roots += [
            n.name for n in body.nodes.values() if n.name not in fused and scope.has_effect(n)
        ]
    elif {"cond_context", "while_context"} & set(meta_graph.collection_def):
        return  # These name every node in a branch or loop. A session prunes unused nodes anyway.
    else:
        spent = fused | {name for name, role in analysis.roles.items() if role is Role.FREE}
        spent |= {name for name in analysis.roles if body.nodes[name].op == "Const"}
        spent |= scope.retired
        roots += [name for name in body.nodes if name not in spent]
        # Collections hold names, both plainly and inside serialized records of variables.
        listed = b"".join(c.SerializeToString() for c in meta_graph.collection_def.values())
        roots += [name for name in spent if name.encode() in listed]

    def needs(node: Node) -> list[str]:
        colocated = node.attr("_class")
        names = (
            name.decode().removeprefix("loc:@") for name in (colocated.list.s if colocated else ())
        )
        return node.predecessors + [name for name in names if name in body.nodes]

    kept = {node.name for node in body.walk(roots, needs)}
    for name in set(body.nodes) - kept:
        del body.nodes[name]
