"""Tells `partition.steps` which of TensorFlow's nodes are steps, and which are sums."""

from collections.abc import Container
from functools import cache

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import Body, Library, Node, Tensor, read_function
from pengdnn.bridges.tensorflow.model.saved_model import functions_in
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.partition.steps import before_steps

_SUM_WORDS = (
    *("MatMul", "Einsum", "Conv", "AvgPool", "Bincount", "EuclideanNorm", "Cumsum", "Cumprod"),
    *("SegmentSum", "SegmentMean", "SegmentSqrtN", "SegmentProd", "SparseReduceSum"),
)
STEPS_TO_FLOATS = (
    *("Floor", "Ceil", "Round", "Rint", "Sign", "Mod", "Truncate", "FakeQuant", "Quantize"),
    *("Unique", "Bitcast"),
)
SHAPE_READERS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "TensorListLength")
# They give integers or flags, which no float's last bits decide.
_NEVER_STEPS = (*SHAPE_READERS, "IsNan", "IsInf", "IsFinite", "IdentityN", "Merge")


def is_sum(node: Node) -> bool:
    if node.op == "AddN":
        return len(node.inputs) > 2
    return node.op in ("Sum", "Mean", "Prod") or any(word in node.op for word in _SUM_WORDS)


def holds_floats(body: Body, tensor: Tensor) -> bool:
    """A variant counts, since it may be a TensorList of floats."""
    dtype = tf.as_dtype(body.nodes[tensor.node].ports[tensor.port].dtype).base_dtype
    return bool(dtype.is_floating or dtype.is_complex or dtype == tf.variant)


class Chains:
    """Ask for the top graph first: a function's results may lead to a step in it."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._has_step = cache(self._look_for_a_step)
        self._before_steps_on_top: set[str] = set()

    def of(self, scope: Scope) -> set[str]:
        """The names of the scope's steps, and of all that leads to a step."""
        body = scope.body

        def float_operands(name: str) -> list[str]:
            node = body.nodes[name]
            return [] if node.op in SHAPE_READERS else floats_among(node.inputs)

        def floats_among(tensors: list[Tensor]) -> list[str]:
            return [tensor.node for tensor in tensors if holds_floats(body, tensor)]

        steps = [step.name for step in self._steps(body, scope.served(), scope.results)]
        is_before_a_step = self._before_steps_on_top.intersection(scope.callers)
        ends = floats_among(scope.results) if is_before_a_step else []
        before = before_steps(steps, float_operands, lambda name: is_sum(body.nodes[name]), ends)
        if body.function is None:
            self._before_steps_on_top = before
        return before.union(steps)

    def _steps(self, body: Body, nodes: list[Node], results: list[Tensor]) -> list[Node]:
        read = {*results, *(tensor for node in nodes for tensor in node.inputs)}
        return [node for node in nodes if self._is_step(body, node, read)]

    def _is_step(self, body: Body, node: Node, read: Container[Tensor]) -> bool:
        if node.op in _NEVER_STEPS or not any(holds_floats(body, t) for t in node.inputs):
            return False
        if callees := [f for f in functions_in(node.proto) if f in self._library.functions]:
            return any(map(self._has_step, callees))
        outputs = (Tensor(node.name, port) for port in range(len(node.ports)))
        return node.op.startswith(STEPS_TO_FLOATS) or any(
            tensor in read and not holds_floats(body, tensor) for tensor in outputs
        )

    def _look_for_a_step(self, function: str) -> bool:
        body = read_function(self._library.functions[function], self._library)
        return bool(self._steps(body, list(body.nodes.values()), body.results))
