"""The back end of `torch.compile`."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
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
    compiler = partial(_compile_functional, examples)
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


def _compile_functional(examples: Sequence[Any], module: Any, _: object) -> Callable[..., Any]:
    traced = torch._guards.TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    # The inputs are the module's parameters and buffers, less those that the graph itself updates.
    weights = {inputs[i] for i in traced.static_input_indices}
    weights -= {inputs[i] for i in traced.mutated_inp_runtime_indices}
    if unversioned := {node for node in weights if _has_no_version(node, examples)}:
        verbose(f"{len(unversioned)} weights were made in inference mode, and are not packed")
    function: Callable[..., Any] = make_boxed_func(fused(module, weights - unversioned))
    return function


def _has_no_version(node: Any, examples: Sequence[Any]) -> bool:
    """Nothing would tell us of a change to such a tensor."""
    position = getattr(node.meta.get("desc"), "idx", None)
    return position is None or bool(examples[position].is_inference())
