"""Translates all of a signature to one graph, or says what is in the way."""

from collections import Counter
from typing import Any

import numpy as np
import tensorflow as tf

from pengdnn import ir
from pengdnn.bridges.tensorflow.export.flat import Flat
from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.model.limits import check_paths
from pengdnn.bridges.tensorflow.model.saved_model import SavedModel, dense_inputs
from pengdnn.bridges.tensorflow.model.serving import Server, first_line
from pengdnn.bridges.tensorflow.partition.drafts import Draft, Severed
from pengdnn.bridges.tensorflow.prepare.grappler import follow_grappler
from pengdnn.bridges.tensorflow.prepare.loops import Loops
from pengdnn.bridges.tensorflow.prepare.stand_ins import StandIns
from pengdnn.bridges.tensorflow.prepare.unrolling import unroll
from pengdnn.bridges.tensorflow.translate.analysis import Analysis
from pengdnn.bridges.tensorflow.translate.chains import Chains
from pengdnn.bridges.tensorflow.translate.ids import id_limits
from pengdnn.bridges.tensorflow.translate.reasons import reason_for
from pengdnn.bundle.manifest import Port
from pengdnn.bundle.whole import Vocabulary, Whole, not_whole, rounding_note
from pengdnn.errors import PengDNNError
from pengdnn.ir import Unsupported
from pengdnn.partition.roles import Role

_INSTEAD = "`pengdnn optimize`"


class Translation:
    def __init__(self, model: SavedModel, signature: str) -> None:
        self.signature, self._flat = signature, Flat(model, signature)
        self.outputs, scope = self._flat.outputs, self._flat.scope
        self._analysis = analysis = self._analysed()
        if obstacles := [node for node in scope.served() if self._is_in_the_way(node)]:
            raise not_whole(((n.name, n.op, reason_for(analysis, n)) for n in obstacles), _INSTEAD)
        self._nodes = [n for n in scope.served() if analysis.roles[n.name] is Role.FUSIBLE]
        try:
            self._draft = Draft(analysis, self._nodes)
        except Severed as refusal:
            op = analysis.nodes[refusal.node].op
            raise not_whole([(refusal.node, op, refusal.reason)], _INSTEAD) from None
        self._inputs = [self._port(key, tensor) for key, tensor in self._flat.inputs.items()]
        self._results = [
            self._value(*pair) for pair in zip(self.outputs, scope.results, strict=True)
        ]
        self._draft.bind_remaining_sizes()
        limits, infos = id_limits(analysis), dense_inputs(model.signatures[signature])
        self.id_limits = {
            Tensor.parse(infos[key].name).node: limits[tensor.node]
            for key, tensor in self._flat.inputs.items()
            if tensor.node in limits
        }
        self.doubts = list(analysis.doubts)
        """The nodes that `optimize` would leave to TensorFlow, for the sake of its very bits."""

    def whole(self, stock: Server) -> Whole:
        """With the weights as the loaded model has them."""
        fed = {tensor: number for number, tensor in enumerate(self._flat.inputs.values())}
        sources = [fed.get(tensor, tensor.node) for tensor in self._draft.inputs]
        nodes = (self._analysis.nodes[name] for name in sources if isinstance(name, str))
        declared = list(map(ir.Output, self.outputs))
        return Whole(
            "TensorFlow",
            self.signature,
            self._draft.build.graph(*self._results, declared=declared),
            self._inputs,
            sources,
            _weights(list(nodes), stock),
            dict(Counter(node.op for node in self._nodes if node.op != "Identity").most_common()),
            rounding_note(self.doubts),
        )

    def _analysed(self) -> Analysis:
        scope, library = self._flat.scope, self._flat.scope.library
        check_paths(scope)
        loops, stand_ins = Loops(scope), StandIns(scope, library)
        loops.gather()
        with stand_ins.noting():
            unroll(scope, library, scope.entries)
        scope.refusals |= loops.reasons
        exact, left = follow_grappler(scope, library, Chains(library), stand_ins.tensors)
        analysis = Analysis(scope, exact, left, has_host=False)
        for node in scope.served():
            analysis.visit(node)
        return analysis

    def _is_in_the_way(self, node: Node) -> bool:
        scope = self._flat.scope
        is_given = node.name in scope.fed or scope.is_weight(node) or node.op == "NoOp"
        if node.name in scope.written:
            self._analysis.reasons[node.name] = "the signature changes it"
        elif node.op == "Placeholder":
            self._analysis.reasons[node.name] = "the signature does not feed it"
        return self._analysis.roles[node.name] is Role.HOST and not is_given

    def _port(self, key: str, tensor: Tensor) -> Port:
        value = self._value(key, tensor)
        return Port.of(key, value.dtype, value.shape)

    def _value(self, key: str, tensor: Tensor) -> ir.Value:
        try:
            return self._draft.value(tensor)
        except Unsupported as refusal:
            raise not_whole([(key, "The signature's", str(refusal))], _INSTEAD) from None


def _weights(nodes: list[Node], stock: Server) -> dict[str, Any]:
    constants = {n.name: tf.make_ndarray(n.attr("value").tensor) for n in nodes if n.op == "Const"}
    with stock.session.graph.as_default() as graph:
        reads = {
            node.name: _read(node, graph.get_tensor_by_name(f"{node.name}:0"))
            for node in nodes
            if node.op != "Const"
        }
    try:
        found = constants | stock.session.run(reads)
    except tf.errors.OpError as error:
        raise PengDNNError(f"cannot read the model's weights: {first_line(error)}") from error
    return {name: x if isinstance(x, Vocabulary) else _array(x) for name, x in found.items()}


def _read(node: Node, handle: Any) -> Any:
    if node.op == "VarHandleOp":
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=node.attr("dtype").type)
    if node.op != "HashTableV2":
        return handle
    types = {"Tkeys": node.attr("key_dtype").type, "Tvalues": node.attr("value_dtype").type}
    columns = tf.raw_ops.LookupTableExportV2(table_handle=handle, **types)
    return Vocabulary(*(x if x.dtype == tf.string else tf.cast(x, tf.int64) for x in columns))


def _array(weight: Any) -> Any:
    return np.asarray(weight, object if isinstance(weight, bytes) else None)
