"""Finds the nodes whose last bits decide a step: a floor, a comparison, a bucket, an argmax.

They are the step's ancestors back to an input or a sum. docs/numerics.md has the contract.
"""

from collections.abc import Container
from functools import cache

import tensorflow as tf

from pengdnn.bridges.tensorflow.model.body import Body, Library, Node, Tensor, read_function
from pengdnn.bridges.tensorflow.model.saved_model import functions_in
from pengdnn.bridges.tensorflow.model.scopes import Scope

_SUM_WORDS = (
    *("MatMul", "Einsum", "Conv", "AvgPool", "Bincount", "EuclideanNorm", "Cumsum", "Cumprod"),
    *("SegmentSum", "SegmentMean", "SegmentSqrtN", "SegmentProd", "SparseReduceSum"),
)
_STEPS_TO_FLOATS = (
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
    """A TensorList may."""
    dtype = tf.as_dtype(body.nodes[tensor.node].ports[tensor.port].dtype).base_dtype
    return bool(dtype.is_floating or dtype.is_complex or dtype == tf.variant)


class Chains:
    """Of a model's scopes, the top graph's first."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._has_step = cache(self._look_for_a_step)
        self._before_steps_on_top: set[str] = set()

    def of(self, scope: Scope) -> set[str]:
        """The names of the scope's steps, and of all that leads to a step."""
        body = scope.body

        def sources(node: Node) -> list[str]:
            if is_sum(node) or node.op in SHAPE_READERS:
                return []
            return [tensor.node for tensor in node.inputs if holds_floats(body, tensor)]

        steps = self._steps(body, scope.served(), scope.results)
        ends = [name for step in steps for name in sources(step)]
        if self._before_steps_on_top.intersection(scope.callers):
            ends += [tensor.node for tensor in scope.results if holds_floats(body, tensor)]
        before = {node.name for node in body.walk(ends, sources)}
        if body.function is None:
            self._before_steps_on_top = before
        return before | {step.name for step in steps}

    def _steps(self, body: Body, nodes: list[Node], results: list[Tensor]) -> list[Node]:
        read = {*results, *(tensor for node in nodes for tensor in node.inputs)}
        return [node for node in nodes if self._is_step(body, node, read)]

    def _is_step(self, body: Body, node: Node, read: Container[Tensor]) -> bool:
        if node.op in _NEVER_STEPS or not any(holds_floats(body, t) for t in node.inputs):
            return False
        if callees := [f for f in functions_in(node.proto) if f in self._library.functions]:
            return any(map(self._has_step, callees))
        outputs = (Tensor(node.name, port) for port in range(len(node.ports)))
        return node.op.startswith(_STEPS_TO_FLOATS) or any(
            tensor in read and not holds_floats(body, tensor) for tensor in outputs
        )

    def _look_for_a_step(self, function: str) -> bool:
        body = read_function(self._library.functions[function], self._library)
        return bool(self._steps(body, list(body.nodes.values()), body.results))
