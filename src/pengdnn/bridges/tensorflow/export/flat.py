"""One signature as a graph of its own, with the functions that it calls inlined."""

from typing import Any

import tensorflow as tf
from tensorflow.core.framework import node_def_pb2

from pengdnn.bridges.tensorflow.model.body import Library, Node, Tensor, read_graph
from pengdnn.bridges.tensorflow.model.inlining import (
    hand_on_waits,
    has_v1_control_flow,
    loosen_order,
    read_inlined,
    splice,
)
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel, dense_inputs, tensor_names
from pengdnn.bridges.tensorflow.model.scopes import Entry, Scope
from pengdnn.bridges.tensorflow.model.variables import written_variables
from pengdnn.bridges.tensorflow.prepare.new_nodes import alias
from pengdnn.errors import PengDNNError

_SPARSE_PARTS = "values", "indices", "dense_shape"


class Flat:
    def __init__(self, model: SavedModel, name: str) -> None:
        model = model.copy()
        signature, self._library = model.signatures[name], Library(model.meta_graph)
        self._body = body = read_graph(model.meta_graph.graph_def, self._library)
        self._moved: dict[Tensor, Tensor] = {}
        self.inputs = {k: self._feed(k, x) for k, x in sorted(dense_inputs(signature).items())}
        self.outputs = dict(_outputs(signature))
        """The model's own name for each one's tensor."""
        # An Identity frees whatever makes an output from having to keep its name.
        body.results = [self._result(Tensor.parse(each)) for each in self.outputs.values()]
        self._rewire()
        for call in self._served():
            if callee := self._library.callee(call):
                inner = read_inlined(callee, self._library)
                if not has_v1_control_flow(inner):
                    self._moved |= splice(body, call, inner, self._library)
        self._rewire()
        body.nodes = {node.name: self._plain(node) for node in self._served()}

        written = written_variables(body, body.nodes.values(), self._library)
        fed = {tensor.node for tensor in self.inputs.values()}
        self.scope = scope = Scope(name, body, self._library, body.results, written, fed)
        loosen_order(body, scope.has_effect)
        hand_on_waits(body, body.results)
        scope.entries[name] = Entry(self._roots())
        scope.trace()

    def _roots(self) -> list[str]:
        ends = *self._body.results, *self.inputs.values()
        return [*(tensor.node for tensor in ends), *self._body.must_run]

    def _served(self) -> list[Node]:
        return self._body.ancestors(self._roots())

    def _feed(self, key: str, info: Any) -> Tensor:
        if not info.name:
            raise PengDNNError(f"the input {key!r} is ragged. Export it as values and row splits")
        fed = Tensor.parse(info.name)
        shapes = info.tensor_shape, self._body.nodes[fed.node].declared_shape(fed.port)
        shape = tf.TensorShape(shapes[0]).merge_with(tf.TensorShape(shapes[1]))
        proto = node_def_pb2.NodeDef(name=self._body.unique_name(f"fed/{key}"), op="Placeholder")
        proto.attr["dtype"].type = tf.as_dtype(info.dtype).base_dtype.as_datatype_enum
        proto.attr["shape"].shape.CopyFrom(shape.as_proto())
        self._body.nodes[proto.name] = self._library.node(proto)
        return self._moved.setdefault(fed, Tensor(proto.name))

    def _result(self, tensor: Tensor) -> Tensor:
        name, maker = self._body.unique_name("result"), self._body.nodes[tensor.node]
        self._body.nodes[name] = alias(name, maker, tensor.port, tensor, self._library)
        return Tensor(name)

    def _rewire(self) -> None:
        def followed(tensor: Tensor) -> Tensor:
            while tensor in self._moved:
                tensor = self._moved[tensor]
            return tensor

        for node in self._body.nodes.values():
            node.inputs = list(map(followed, node.inputs))

    def _plain(self, node: Node) -> Node:
        """Nothing feeds it now."""
        is_default = node.op == "PlaceholderWithDefault"
        return alias(node.name, node, 0, node.inputs[0], self._library) if is_default else node


def _outputs(signature: Any) -> list[tuple[str, str]]:
    """The parts of a sparse output are named as a sparse input's are."""
    outputs: list[tuple[str, str]] = []
    for key, info in sorted(signature.outputs.items()):
        names = tensor_names(info)
        parts = _SPARSE_PARTS if info.HasField("coo_sparse") else range(len(names))
        keys = [key] if info.name else [f"{key}/{part}" for part in parts]
        outputs += zip(keys, names, strict=True)
    return outputs
