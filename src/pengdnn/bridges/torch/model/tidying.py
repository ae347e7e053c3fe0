"""Changes to a traced graph that let more of it fuse."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

aten = torch.ops.aten


def tidy(graph: Any) -> None:
    # A check of a type or device cannot fail after tracing, and would force a region output.
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)
    graph.eliminate_dead_code()
    for node in graph.find_nodes(op="call_function", target=aten.gather.default):
        _tie_batches(node.args[0].meta["val"], node.args[1], node.args[2].meta["val"])


def _tie_batches(x: Any, dim: int, ids: Any) -> None:
    """`gather` lets ids have fewer rows than x. If they have as many here, that becomes a guard."""
    if ids.ndim > 1 and dim % ids.ndim:
        sizes = x.shape[0], ids.shape[0]
        is_backed = not torch.fx.experimental.symbolic_shapes.free_unbacked_symbols(sizes)
        if is_backed and optimization_hint(sizes[0]) == optimization_hint(sizes[1]):
            torch._check(sizes[0] == sizes[1])
