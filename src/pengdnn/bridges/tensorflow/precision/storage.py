"""Narrows stored tables: in the checkpoint, and in every graph that names their type.

Whatever else reads or assigns such a table converts it on the way, and so still sees float32.
"""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import Body, Node, Tensor, write_function, write_graph
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel
from pengdnn.bridges.tensorflow.precision.handles import READS, TOP, Handles
from pengdnn.errors import PengDNNError
from pengdnn.jit.dtypes import DType
from pengdnn.precision import rows
from pengdnn.precision.parts import Table

MATHS = SimpleNamespace(
    abs=tf.abs,
    astype=tf.cast,
    ceil=tf.math.ceil,
    clip=tf.clip_by_value,
    concat=tf.concat,
    exp=tf.exp,
    log=tf.math.log,
    max=tf.reduce_max,
    round=tf.round,
    split=tf.split,
)
"""TensorFlow's ops under NumPy's names, so that `rows` can be traced into the model's graphs."""


def narrow_type(table: Table) -> Any:
    return tf.as_dtype(table.dtype.numpy)


def write_checkpoint(model: SavedModel, narrow: Mapping[str, DType], copy: Path) -> None:
    """Replaces the checkpoint in `copy`. `narrow` has the new type of each table, by its key."""
    prefix = SavedModel(copy, model.proto).checkpoint
    for file in [*prefix.parent.glob(f"{prefix.name}.data-*"), prefix.with_suffix(".index")]:
        file.unlink()
    types = tf.train.load_checkpoint(str(model.checkpoint)).get_variable_to_dtype_map()
    keys = sorted(types)

    def stored(key: str) -> Any:
        (tensor,) = tf.raw_ops.RestoreV2(
            prefix=str(model.checkpoint),
            tensor_names=[key],
            shape_and_slices=[""],
            dtypes=[types[key]],
        )
        return tf.constant(rows.narrowed(tensor, narrow[key], MATHS)) if key in narrow else tensor

    try:
        tf.raw_ops.SaveV2(
            prefix=str(prefix),
            tensor_names=keys,
            shape_and_slices=[""] * len(keys),
            tensors=list(map(stored, keys)),
        )
    except tf.errors.OpError as error:
        raise PengDNNError(f"cannot write the narrow tables: {error.message}") from error


def retype(model: SavedModel, tables: Collection[Table]) -> None:
    """Gives the tables their narrow type and shape wherever the protobuf states them."""
    if not tables:
        return
    handles, edited = Handles(model), {TOP}
    for table in tables:
        uses = handles.uses[table.name]
        for graph, holder in uses.holders:
            _declare(handles.bodies[graph], holder, table)
        for number in uses.objects:
            variable = model.meta_graph.object_graph_def.nodes[number].variable
            _describe(variable, table)
            variable.trainable = False
        for graph, node in uses.accesses:
            (_retype_read if node.op in READS else _retype_write)(handles, graph, node, table)
            node.proto.attr["dtype"].type = narrow_type(table).as_datatype_enum
            edited.add(graph)
    write_graph(handles.bodies[TOP], model.meta_graph.graph_def)
    for graph in edited - {TOP}:
        write_function(handles.bodies[graph], handles.library.functions[graph])


def _declare(body: Body, holder: str, table: Table) -> None:
    if body.function is None:
        attributes = body.nodes[holder].proto.attr
        attributes["dtype"].type = narrow_type(table).as_datatype_enum
        attributes["shape"].shape.CopyFrom(tf.TensorShape(table.narrow_shape).as_proto())
        return
    for argument in body.function.signature.input_arg:
        for description in argument.handle_data if argument.name == holder else ():
            _describe(description, table)


def _describe(description: Any, table: Table) -> None:
    description.dtype = narrow_type(table).as_datatype_enum
    description.shape.CopyFrom(tf.TensorShape(table.narrow_shape).as_proto())


def _retype_read(handles: Handles, graph: str, read: Node, table: Table) -> None:
    """The conversion takes the read's name, and with it the read's consumers."""
    body, name = handles.bodies[graph], read.name
    read.proto.name = body.unique_name(f"{name}/narrow")
    body.nodes[read.name] = read
    body.nodes[name] = _call(handles, name, rows.widen, table, Tensor(read.name))
    if "_output_shapes" in read.proto.attr:
        body.nodes[name].proto.attr["_output_shapes"].CopyFrom(read.proto.attr["_output_shapes"])
        del read.proto.attr["_output_shapes"]


def _retype_write(handles: Handles, graph: str, write: Node, table: Table) -> None:
    body, narrow = handles.bodies[graph], narrow_type(table).as_datatype_enum
    if path := handles.restore_path(graph, write):
        body.nodes[path[0].node].proto.attr["dtypes"].list.type[path[0].port] = narrow
        for identity in (body.nodes[tensor.node].proto for tensor in path[1:]):
            identity.attr["T"].type = narrow
            identity.attr.pop("_output_shapes", None)
    else:
        name = body.unique_name(f"{write.name}/narrow")
        body.nodes[name] = _call(handles, name, rows.narrow, table, write.inputs[1])
        write.inputs[1] = Tensor(name)


def _call(
    handles: Handles, name: str, convert: Callable[..., Any], table: Table, operand: Tensor
) -> Node:
    takes, gives = narrow_type(table), tf.float32
    if convert is rows.narrow:
        takes, gives = gives, takes
    callee = f"pengdnn_{convert.__name__}_{narrow_type(table).name}"
    if callee not in handles.library.functions:
        traced = tf.function(lambda x: convert(x, table.dtype, MATHS), autograph=False)
        function = handles.model.meta_graph.graph_def.library.function.add()
        function.CopyFrom(traced.get_concrete_function(tf.TensorSpec(None, takes)).function_def)
        function.signature.name = callee
        handles.library.functions[callee] = function
    proto = node_def_pb2.NodeDef(name=name, op="PartitionedCall")
    proto.attr["f"].func.name = callee
    proto.attr["Tin"].list.type.append(takes.as_datatype_enum)
    proto.attr["Tout"].list.type.append(gives.as_datatype_enum)
    node = handles.library.node(proto)
    node.inputs = [operand]
    return node
