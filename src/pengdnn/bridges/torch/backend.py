"""The back end of `torch.compile`."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import get_static_address_type
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTInput
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.compilers import nop

from pengdnn.bridges.torch.rewrite import fused
from pengdnn.log import verbose


def compile_traced(module: Any, examples: Sequence[Any]) -> Callable[..., Any]:
    """AOTAutograd lowers Dynamo's graph to ATen, and replays its mutations and aliases."""
    if _needs_gradients(module):
        warn_of_gradients()
        function: Callable[..., Any] = module.forward
        return function
    compiler = partial(_compile_functional, _weights_among(examples))
    function = aot_autograd(fw_compiler=nop, inference_compiler=compiler)(module, examples)
    return function


@cache
def warn_of_gradients() -> None:
    warnings.warn(
        "pengdnn computes no gradients, so PyTorch runs this model. "
        "For inference, call it under torch.no_grad() or torch.inference_mode().",
        stacklevel=1,
    )


def _needs_gradients(module: Any) -> bool:
    computed = (node for node in module.graph.nodes if node.op.startswith("call"))
    results = torch.utils._pytree.tree_leaves([n.meta.get("example_value") for n in computed])
    return any(getattr(result, "grad_fn", None) for result in results)


def _weights_among(examples: Sequence[Any]) -> set[PlainAOTInput]:
    """Parameters and buffers, unless made in inference mode, where nothing counts their changes."""
    state = {
        PlainAOTInput(position): example.is_inference()
        for position, example in enumerate(examples)
        if isinstance(example, torch.nn.Parameter) or get_static_address_type(example)
    }
    if count := sum(state.values()):
        verbose(f"{count} weights were made in inference mode, so they are not packed")
    return {weight for weight, is_unversioned in state.items() if not is_unversioned}


def _compile_functional(weights: set[PlainAOTInput], module: Any, _: object) -> Any:
    results = module.graph.output_node().meta["desc"]
    fixed = weights - {r.mutated_input for r in results if isinstance(r, InputMutationAOTOutput)}
    inputs = module.graph.find_nodes(op="placeholder")
    return make_boxed_func(fused(module, {node for node in inputs if node.meta["desc"] in fixed}))
