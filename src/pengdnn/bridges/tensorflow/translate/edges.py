"""Lets a logarithm fuse on its way to buckets, although our last bits may differ from the host's.

Those bits matter only right beside a boundary. A request with such a value is left to TensorFlow.
"""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from functools import reduce

from pengdnn.bridges.tensorflow.model.body import Node
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.bridges.tensorflow.translate.chains import SHAPE_READERS
from pengdnn.ir import Builder, Value
from pengdnn.ir.composites.indexing import unless

_INVERSES = {"Log": math.exp, "Log1p": math.expm1}
_VIEWS = ("Identity", "Reshape", "ExpandDims", "Squeeze")
_MARGIN = 2.0**-19
"""Relative. It is 16 ulps or more, and neither side's logarithm is off by as many as 4."""
_LARGEST_COMMON_COUNT = 10_000


def edges_ahead(scope: Scope, exact: Container[str]) -> dict[str, list[float]]:
    """For each logarithm that leads to no other step than buckets: their boundaries."""
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in scope.served():
        for tensor in node.inputs if node.name in exact and node.op not in SHAPE_READERS else ():
            readers[tensor.node].append(node)
    results = {tensor.node for tensor in scope.results}
    found = {}
    for node in (n for n in scope.served() if n.op in _INVERSES and n.name in exact):
        views, edges, is_plain = [node], set[float](), True
        for view in views:  # It grows.
            is_plain &= view.name not in results
            for reader in readers[view.name]:
                if reader.op == "Bucketize":
                    edges.update(reader.attr("boundaries").list.f)
                elif reader.op in _VIEWS:
                    views.append(reader)
                else:
                    is_plain = False
        # Near 0, both sides have the right sign.
        edges = {edge for edge in edges if edge and math.isfinite(edge)}
        if is_plain and not any(_is_often_met(node, edge) for edge in edges):
            found[node.name] = sorted(edges)
    return found


def clear_of(build: Builder, x: Value, edges: Sequence[float]) -> Value:
    apply = build.apply
    tests = [apply("less", apply("abs", apply("sub", x, e)), abs(e) * _MARGIN) for e in edges]
    if not tests:
        return x
    is_near = reduce(lambda a, b: apply("or", a, b), tests)
    return unless(build, x, is_near, "a value is too near a bucket's boundary")


def _is_often_met(node: Node, edge: float) -> bool:
    """Whether it is the logarithm of a small count or of tenths, as a quantile of them would be."""
    if not -3 < edge < math.log(_LARGEST_COMMON_COUNT):
        return False
    low, high = (10 * _INVERSES[node.op](edge + side * abs(edge) * _MARGIN) for side in (-1, 1))
    return math.ceil(low) <= high
