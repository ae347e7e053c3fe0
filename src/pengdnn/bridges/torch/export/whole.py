"""Translates all of a traced module to one graph, or says what is in the way."""

import inspect
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from pengdnn.bridges.torch.capture.exported import Exported
from pengdnn.bridges.torch.capture.traces import tensors_in
from pengdnn.bridges.torch.export.arrays import array_of
from pengdnn.bridges.torch.export.guards import truth_of
from pengdnn.bridges.torch.translate.analysis import Analysis, Translation, is_size
from pengdnn.bridges.torch.translate.ops.call import op_name
from pengdnn.bundle.manifest import Port
from pengdnn.bundle.whole import Whole, not_whole, rounding_note
from pengdnn.ir import Output, Unsupported
from pengdnn.jit.size import maximum
from pengdnn.partition.roles import Role

_INSTEAD = "pengdnn.torch.optimize"
_OTHER_PATH = "The module takes another path where a size is 1, and the bundle refuses those sizes."


def whole_of(module: Any, examples: tuple[Any, ...], exports: Sequence[Exported]) -> Whole:
    shapes = [tuple(tensor.shape) for tensor in tensors_in(examples)]
    export = next(each for each in exports if each.holds_for(shapes))
    graph = export.plan.module.graph
    weights = {node: (export.names[node], tensor) for node, tensor in export.weights.items()}
    for node in graph.find_nodes(op="get_attr"):
        weights[node] = node.target, operator.attrgetter(node.target)(export.plan.module)
    analysis = Analysis(list(graph.nodes), weights, measures=True, has_host=False)
    if analysis.reasons:
        raise not_whole(((n.name, op_name(n), r) for n, r in analysis.reasons.items()), _INSTEAD)

    draft, fused = Translation(analysis), Counter[str]()
    fed = [node for node in graph.find_nodes(op="placeholder") if node not in weights]
    results = export.results.unflatten(graph.output_node().args[0])
    outputs = {name: x for name, x in named(results, "output").items() if x is not None}
    try:
        inputs = list(map(draft.value, fed))
        for node, role in analysis.roles.items():
            if role is Role.FUSIBLE or (role is Role.FREE and not is_size(node)):
                draft.add(node)
                fused.update([op_name(node)] * (node.target is not operator.getitem))
        if not all(isinstance(x, torch.fx.Node) and not is_size(x) for x in outputs.values()):
            raise Unsupported("one of its results is no tensor")
        values = list(map(draft.value, outputs.values()))
        sizes = [size for value in inputs for size in value.shape]
        holds = maximum(*(truth_of(trace.condition, sizes) for trace in export.traces))
        draft.build.require(holds, 1, "the module was traced for other sizes")
    except Unsupported as refusal:
        raise not_whole([("forward", "The method", str(refusal))], _INSTEAD) from None
    return Whole(
        "PyTorch",
        "forward",
        draft.build.graph(*values, declared=list(map(Output, outputs))),
        [
            Port.of(n, x.dtype, x.shape)
            for n, x in zip(inputs_of(module, examples), inputs, strict=True)
        ],
        [weights[node][0] if node in weights else fed.index(node) for node in draft.inputs],
        {weights[node][0]: array_of(weights[node][1]) for node in draft.inputs if node in weights},
        dict(fused.most_common()),
        rounding_note([node.name for node in analysis.doubts]) + [_OTHER_PATH] * (len(exports) > 1),
    )


def inputs_of(module: Any, arguments: tuple[Any, ...]) -> dict[str, Any]:
    """The tensors, named after the parameters of `forward`."""
    bound = inspect.signature(module.forward).bind(*arguments).arguments
    return {name: x for name, x in named(dict(bound), "").items() if isinstance(x, torch.Tensor)}


def named(tree: Any, stem: str) -> dict[str, Any]:
    """Each leaf by its keys, fields and positions. `stem` names what has no name of its own."""
    leaves = {}
    for path, leaf in pytree.tree_flatten_with_path(tree)[0]:
        parts = [
            str(getattr(key, "key", getattr(key, "name", None)) or key).strip("[]") for key in path
        ]
        is_unnamed = not path or isinstance(path[0], pytree.SequenceKey)
        leaves[".".join([stem] * is_unnamed + parts)] = leaf
    return leaves
