"""The source model, with its results disturbed wherever we may round differently.

That is after a sum, by what another order of its terms could do, and after other arithmetic by a
few units in the last place. A chain that leads to a step is left alone, since we keep its bits.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.check import noise, ops
from pengdnn.bridges.tensorflow.model.body import (
    CALLS,
    Body,
    Library,
    Node,
    Tensor,
    read_graph,
    write_function,
    write_graph,
)
from pengdnn.bridges.tensorflow.model.inlining import read_inlined
from pengdnn.bridges.tensorflow.model.saved_model import (
    SavedModel,
    functions_in,
    link_with_protobuf,
    tensor_names,
)
from pengdnn.bridges.tensorflow.model.serving import Server
from pengdnn.precision.answers import Call, as_arrays
from pengdnn.precision.doubts import Shaken

_ORDERING = ("TopKV2", "MaxPool", "MaxPool3D")

Noise = Callable[..., Any]


@contextmanager
def shaken(source: SavedModel, is_for_probes: bool) -> Iterator[Shaken]:
    """Each run draws new errors. For probes, what TensorFlow leaves undefined varies too."""
    model = source.copy()
    library = Library(model.meta_graph)
    shaker = _Shaker(model, library, is_for_probes)
    top = read_graph(model.meta_graph.graph_def, library)
    outputs = (info for each in model.signatures.values() for info in each.outputs.values())
    served = top.ancestors(Tensor.parse(n).node for info in outputs for n in tensor_names(info))
    bodies = _functions_run_by(served, library)
    for body in bodies:
        shaker.shake(body, list(body.nodes.values()))
        write_function(body, body.function)
    shaker.shake(top, served)
    write_graph(top, model.meta_graph.graph_def)
    with tempfile.TemporaryDirectory() as folder:
        link_with_protobuf(model, Path(folder))
        with Server(Path(folder)) as server:
            yield _runner(server)


def _runner(server: Server) -> Shaken:
    with server.session.graph.as_default():
        value = tf.compat.v1.placeholder(tf.float32, [])
        assign = tf.raw_ops.AssignVariableOp(resource=noise.strength_handle(), value=value)

    def run(call: Call, strength: float) -> list[NDArray[Any]] | None:
        server.session.run(assign, {value: strength})
        try:
            return as_arrays(server.run(call.signature, call.request))
        except tf.errors.InvalidArgumentError:
            return None

    return run


def _functions_run_by(nodes: Sequence[Node], library: Library) -> list[Body]:
    """The functions that the nodes run, with calls inlined. XLA's are left out, as none fuses."""
    bodies: dict[str, Body] = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        is_for_xla = node.op in CALLS and not library.callee(node)
        for name in () if is_for_xla else functions_in(node.proto):
            if name in library.functions and name not in bodies:
                bodies[name] = read_inlined(library.functions[name], library)
                pending += bodies[name].nodes.values()
    return list(bodies.values())


class _Shaker:
    def __init__(self, model: SavedModel, library: Library, is_for_probes: bool) -> None:
        self._model, self._library, self._is_for_probes = model, library, is_for_probes
        self._callees: dict[object, str] = {}

    def shake(self, body: Body, nodes: Sequence[Node]) -> None:
        def on_floats(node: Node) -> bool:
            return any(_type(body, tensor) == tf.float32 for tensor in node.inputs)

        def chain(node: Node) -> list[str]:
            floats = (tensor.node for tensor in node.inputs if _type(body, tensor).is_floating)
            return [] if node.op in ops.REDUCTIONS else list(floats)

        kept = {node.name for node in body.walk((n.name for n in nodes if ops.is_step(n)), chain)}
        readers = defaultdict(set)
        for node in nodes:
            for tensor in node.inputs:
                readers[tensor.node].add(node.op)
        for node in list(filter(on_floats, nodes)):
            if node.op in ops.NORMS:
                self._disturb_operand(body, node, noise.in_function)
            elif node.op in _ORDERING and self._is_for_probes:
                self._disturb_operand(body, node, noise.in_unordered_nan)
            elif errors := self._noise_after(node, node.name in kept, readers[node.name]):
                self._disturb_result(body, node, errors)

    def _noise_after(self, node: Node, keeps_bits: bool, readers: set[str]) -> Noise | None:
        if node.op in ops.SUMS or node.op in ops.MEANS:
            return noise.in_overflowed_sum if self._is_for_probes else noise.in_sum
        if node.op == "Cast" and tf.as_dtype(node.ports[0].dtype).is_integer:
            return noise.in_undefined_cast if self._is_for_probes else None
        if node.op in ("Softmax", *ops.ADDITIONS) and "Log" in readers:
            return None  # Grappler makes one stable op of the two, if they are still neighbours.
        if node.op in ops.OTHER_REDUCTIONS:
            return noise.in_function
        if keeps_bits:
            return None
        if node.op in ops.ADDITIONS and readers & ops.ADDITIONS:
            return noise.in_chain_of_additions
        if node.op in ops.ARITHMETIC:
            return noise.in_arithmetic
        return noise.in_function if node.op in ops.FUNCTIONS else None

    def _disturb_operand(self, body: Body, node: Node, errors: Noise) -> None:
        name = body.unique_name(f"{node.name}/shaken")
        self._add_errors(body, name, node, errors, node.inputs[:1])
        node.inputs[0] = Tensor(name)

    def _disturb_result(self, body: Body, node: Node, errors: Noise) -> None:
        """The shaken result takes the node's name, and with it the node's consumers."""
        name, operands = node.name, [] if errors is noise.in_function else node.inputs
        node.proto.name = body.unique_name(f"{name}/steady")
        body.nodes[node.name] = node
        self._add_errors(body, name, node, errors, [*operands, Tensor(node.name)])

    def _add_errors(
        self, body: Body, name: str, node: Node, errors: Noise, tensors: list[Tensor]
    ) -> None:
        """A Reshape tells Grappler the shape, which its rewrites need and the call hides."""

        def add(name: str, op: str, inputs: list[Tensor], **types: Any) -> Tensor:
            attributes = {key: {"type": dtype.as_datatype_enum} for key, dtype in types.items()}
            added = self._library.node(node_def_pb2.NodeDef(name=name, op=op, attr=attributes))
            body.nodes[name], added.inputs = added, inputs
            return Tensor(name)

        types = [_type(body, tensor) for tensor in tensors]
        call = add(body.unique_name(f"{name}/errors"), self._callee(node, errors, types), tensors)
        shape = add(body.unique_name(f"{name}/shape"), "Shape", tensors[-1:], T=types[-1])
        add(name, "Reshape", [call, shape], T=types[-1])

    def _callee(self, node: Node, errors: Noise, types: list[Any]) -> str:
        """Like nodes share a function, which is never inlined, so large models still load fast."""
        key = errors, node.op, str(noise.settings(node)), *types
        if key not in self._callees:
            self._callees[key] = f"pengdnn_shake_{len(self._callees)}"
            traced = tf.function(lambda *tensors: errors(node, *tensors), autograph=False)
            concrete = traced.get_concrete_function(*(tf.TensorSpec(None, each) for each in types))
            function = self._model.meta_graph.graph_def.library.function.add()
            function.CopyFrom(concrete.function_def)
            function.signature.name = self._callees[key]
            function.attr["_noinline"].b = function.attr["_nospecialize"].b = True
            self._library = Library(self._model.meta_graph)
        return self._callees[key]


def _type(body: Body, tensor: Tensor) -> Any:
    return tf.as_dtype(body.nodes[tensor.node].ports[tensor.port].dtype).base_dtype
