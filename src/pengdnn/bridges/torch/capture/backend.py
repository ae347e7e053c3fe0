"""The back end of `torch.compile`."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import get_static_address_type
from torch._functorch._aot_autograd import descriptors
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.compilers import nop

from pengdnn.bridges.torch.model.recurrence import layers, substitute_for
from pengdnn.bridges.torch.model.resampling import interpolate
from pengdnn.bridges.torch.model.tensors import is_plain
from pengdnn.bridges.torch.run.states import watch
from pengdnn.bridges.torch.write.rewrite import Plan
from pengdnn.log import verbose


def compile_traced(module: Any, examples: Sequence[Any]) -> Any:
    """AOTAutograd lowers Dynamo's graph to ATen, and wraps ours to replay its side effects."""
    if _needs_gradients(module):
        warn_of_gradients()
        return module.forward
    _substitute_our_ops(module)
    weights = _weights_among(module, examples)
    is_plain_mode = not (torch.is_grad_enabled() or torch._C._is_any_autocast_enabled())
    unwrapped = []

    def compile_functional(aten: Any, _: object) -> Any:
        function = Plan(aten, _never_written(aten, weights)).function()
        if is_plain_mode and _needs_no_wrapper(aten, len(examples)):
            unwrapped.append(function)
        return make_boxed_func(function)

    wrapped = aot_autograd(fw_compiler=nop, inference_compiler=compile_functional)(module, examples)
    return unwrapped[0] if unwrapped else wrapped


@cache
def warn_of_gradients() -> None:
    warnings.warn(
        "pengdnn computes no gradients, so PyTorch runs this model. "
        "For inference, call it under torch.no_grad() or torch.inference_mode().",
        stacklevel=1,
    )


def _substitute_our_ops(module: Any) -> None:
    for node in (node for node in module.graph.nodes if node.op == "call_function"):
        if substitute := substitute_for(node.target, node.args):
            node.target, node.args = layers, (*substitute.args, *node.args)
        elif node.target is torch.nn.functional.interpolate:
            node.target = interpolate
    module.recompile()


def _needs_gradients(module: Any) -> bool:
    computed = (node for node in module.graph.nodes if node.op.startswith("call"))
    results = torch.utils._pytree.tree_leaves([n.meta.get("example_value") for n in computed])
    return any(getattr(result, "grad_fn", None) for result in results)


def _weights_among(module: Any, examples: Sequence[Any]) -> set[Any]:
    """Parameters and buffers, unless made in inference mode, where nothing counts their changes."""
    state = {
        descriptors.PlainAOTInput(position): example
        for position, example in enumerate(examples)
        if isinstance(example, torch.nn.Parameter) or get_static_address_type(example)
    }
    # With Inductor's `freezing` set, Dynamo makes them attributes of the graph instead.
    state |= {descriptors.ParamAOTInput(n): t for n, t in module.named_parameters("", True, False)}
    state |= {descriptors.BufferAOTInput(n): t for n, t in module.named_buffers("", True, False)}
    weights = {name for name, tensor in state.items() if not tensor.is_inference()}
    if count := len(state) - len(weights):
        verbose(f"{count} weights were made in inference mode, so they are not packed")
    for tensor in map(state.get, weights):
        if is_plain(tensor):  # Also a table: it is not packed, but a layer tied to it may be.
            watch(tensor)
    return weights


def _never_written(aten: Any, weights: set[Any]) -> set[Any]:
    """The nodes of the weights that the graph itself does not update."""
    results = aten.graph.output_node().meta["desc"]
    updates = (r for r in results if isinstance(r, descriptors.InputMutationAOTOutput))
    fixed = weights - {update.mutated_input for update in updates}
    return {node for node in aten.graph.find_nodes(op="placeholder") if node.meta["desc"] in fixed}


def _needs_no_wrapper(aten: Any, input_count: int) -> bool:
    """Whether it takes and gives just what Dynamo's graph does, and changes nothing else.

    The wrapper takes as long as a small model does.
    """
    inputs = [node.meta["desc"] for node in aten.graph.find_nodes(op="placeholder")]
    results = list(aten.graph.output_node().meta["desc"])
    traced = torch._guards.TracingContext.get().fw_metadata
    return (
        inputs == list(map(descriptors.PlainAOTInput, range(input_count)))
        and results == list(map(descriptors.PlainAOTOutput, range(len(results))))
        and not any(each.mutates_data or each.mutates_metadata for each in traced.input_info)
        and traced.grad_enabled_mutation is None
    )
