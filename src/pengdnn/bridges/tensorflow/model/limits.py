"""Bounds on a model's graph, checked before work starts. docs/serving.md states them."""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pengdnn.bridges.tensorflow.model.saved_model import SavedModel, functions_in
from pengdnn.bridges.tensorflow.model.scopes import Scope
from pengdnn.errors import PengDNNError

MOST_NODES = 1_000_000
"""A call counts as the nodes that it runs, since a few functions can stand for billions."""
MOST_NESTED_CALLS = 100
LONGEST_PATH = 10_000


def check_limits(model: SavedModel) -> None:
    graph = model.meta_graph.graph_def
    bodies: dict[str, Any] = {f.signature.name: f.node_def for f in graph.library.function}
    bodies[""] = graph.node
    _check_nodes(sum(map(len, bodies.values())), model)
    calls = {
        name: [callee for node in nodes for callee in functions_in(node) if callee in bodies]
        for name, nodes in bodies.items()
    }
    try:
        callees_first = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise PengDNNError(
            f"the function {error.args[1][0]!r} of {model.folder} calls itself, "
            "which is not supported"
        ) from error
    sizes: dict[str, int] = {}
    depths: dict[str, int] = {}
    for name in callees_first:
        sizes[name] = len(bodies[name]) + sum(sizes[callee] for callee in calls[name])
        depths[name] = max((depths[callee] + 1 for callee in calls[name]), default=0)
        _check_nodes(sizes[name], model)
        if depths[name] > MOST_NESTED_CALLS:
            raise PengDNNError(
                f"{model.folder} nests its functions over {MOST_NESTED_CALLS} deep, "
                "which is the limit"
            )


def check_paths(scope: Scope) -> None:
    """Refuses a scope whose longest path, with its calls inlined, is over the limit."""
    lengths: dict[str, int] = {}
    for node in scope.served():
        lengths[node.name] = 1 + max((lengths.get(n, 0) for n in node.predecessors), default=0)
        if lengths[node.name] > LONGEST_PATH:
            raise PengDNNError(
                f"the node {node.name!r} ends a path of over {LONGEST_PATH:,} nodes, "
                "which is the limit"
            )


@contextmanager
def bounded_chains() -> Iterator[None]:
    """Turns a RecursionError into a refusal. Chains of views or of work on weights recurse."""
    try:
        yield
    except RecursionError as error:
        raise PengDNNError(
            "the model has hundreds of nodes in a row that only reshape a tensor or work on "
            "weights, which is over the limit"
        ) from error


def _check_nodes(count: int, model: SavedModel) -> None:
    if count > MOST_NODES:
        raise PengDNNError(
            f"{model.folder} has over {MOST_NODES:,} nodes, counting those that its calls run, "
            "which is the limit"
        )
