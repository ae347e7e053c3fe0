"""A scope's nodes as Grappler sees them, once it has folded constants and dropped idle nodes."""

from collections import Counter
from collections.abc import Container
from math import prod
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.translate.chains import holds_floats

ADDITIONS = ("Add", "AddV2")
DIVISIONS = ("RealDiv", "Div")
RISING = (
    *("Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Elu", "Erf", "Exp", "Expm1", "Floor"),
    *("Log", "Log1p", "Relu", "Relu6", "Rint", "Selu", "Sigmoid", "Sign", "Sinh", "Softsign"),
    *("Softplus", "Sqrt", "Tanh"),
)
FALLING = ("Acos", "Erfc", "Neg", "Rsqrt")
_COPIES = ("Identity", "StopGradient", "PreventGradient", "Snapshot")
_NEUTRAL = {"Mul": 1, "Sub": 0, **dict.fromkeys(ADDITIONS, 0), **dict.fromkeys(DIVISIONS, 1)}
IDLE_AT_TIMES = (*_COPIES, "Cast", *_NEUTRAL)
_MOST_ELEMENTS = 1 << 16  # A larger constant is a table, and is not worth reading here.


class Sight:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.nodes = scope, scope.body.nodes
        served = scope.served()
        self.merged_into: dict[str, str] = {}
        """Grappler first merges the nodes that compute the same. Each maps to the first of them."""
        self.uses = self._merge(served)
        self.may_fold: set[str] = set()
        """Nodes that depend only on constants and shapes."""
        for node in served:
            is_pure = node.inputs and not node.definition.is_stateful
            if node.name not in scope.fed and (
                scope.source(node).op in ("Const", "Shape", "ShapeN", "Size", "Rank")
                or (is_pure and all(tensor.node in self.may_fold for tensor in node.inputs))
            ):
                self.may_fold.add(node.name)

    def on_floats(self, ops: Container[str]) -> list[Node]:
        return [
            node
            for node in self.scope.served()
            if node.op in ops and node.name not in self.scope.fed
            if holds_floats(self.scope.body, node.inputs[0])
        ]

    def path(self, tensor: Tensor) -> list[Node]:
        """The idle nodes that pass a tensor on, and then the one that makes it."""
        nodes = [self.nodes[tensor.node]]
        while (source := self._passed_on(nodes[-1])) is not None:
            nodes.append(self.nodes[source.node])
        return nodes

    def constant(self, tensor: Tensor) -> NDArray[Any] | None:
        """Its value, if that is written in the graph."""
        node = self.nodes[tensor.node]
        if node.name not in self.may_fold:
            return None
        if node.op in (*_COPIES, "Cast"):
            value = self.constant(node.inputs[0])
            dtype = tf.as_dtype(node.ports[0].dtype).as_numpy_dtype
            return None if value is None else value.astype(dtype)
        if (source := self.scope.source(node)).op != "Const" or not _is_small(source):
            return None
        return np.asarray(tf.make_ndarray(source.attr("value").tensor))

    def may_equal(self, tensor: Tensor, number: float) -> bool:
        """Whether it may fold to a constant that is this number throughout."""
        value = self.constant(tensor)
        return tensor.node in self.may_fold and (value is None or bool((value == number).all()))

    def is_number(self, tensor: Tensor, number: float) -> bool:
        value = self.constant(tensor)
        return value is not None and value.ndim == 0 and bool(value == number)

    def is_monotonic(self, node: Node) -> bool:
        """A ReLU that can fuse with the bias or norm before it is kept for that."""
        if node.op in ("Relu", "Relu6"):
            return not self.path(node.inputs[0])[-1].op.startswith(("BiasAdd", "FusedBatchNorm"))
        return node.op in RISING + FALLING and not self.may_be_stabilised(node)

    def may_be_stabilised(self, node: Node) -> bool:
        """log(1 + x) or exp(x) - 1, which become one op if Grappler knows the shape of x."""
        if node.op not in ("Log", "Sub"):
            return False
        inner = self.path(node.inputs[0])[-1]
        if node.op == "Log":
            return inner.op in ADDITIONS and any(self.may_equal(t, 1) for t in inner.inputs)
        return inner.op == "Exp" and self.may_equal(node.inputs[1], 1)

    def _merge(self, served: list[Node]) -> Counter[str]:
        """Gives the number of each node's readers afterwards."""
        merged, firsts, uses = self.merged_into, dict[object, str](), Counter[str]()
        for node in served:
            inputs = tuple((merged.get(t.node, t.node), t.port) for t in node.inputs)
            key: object = node.name
            is_pure = not (node.definition.is_stateful or node.name in self.scope.fed)
            if is_pure and (inputs or (node.op == "Const" and _is_small(node))):
                settings = (each for each in node.proto.attr.items() if each[0][0] != "_")
                key = node.op, inputs, frozenset((k, v.SerializeToString()) for k, v in settings)
            merged[node.name] = firsts.setdefault(key, node.name)
            uses.update(name for name, _ in inputs if merged[node.name] == node.name)
        uses.update(merged.get(tensor.node, tensor.node) for tensor in self.scope.results)
        return Counter({name: uses[first] for name, first in merged.items()})

    def _passed_on(self, node: Node) -> Tensor | None:
        if node.name in self.scope.fed or not node.inputs:
            return None
        first, last = node.inputs[0], node.inputs[-1]
        if node.op in _COPIES or (node.op == "Cast" and node.attr("SrcT") == node.attr("DstT")):
            return first
        if node.op in _NEUTRAL and self.is_number(last, _NEUTRAL[node.op]):
            return first
        if node.op in ("Mul", *ADDITIONS) and self.is_number(first, _NEUTRAL[node.op]):
            return last
        return None


def _is_small(constant: Node) -> bool:
    return bool(prod(dim.size for dim in constant.declared_shape(0).dim) <= _MOST_ELEMENTS)
