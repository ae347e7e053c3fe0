"""Tells `partition.steps` which of ATen's nodes are steps, and which are sums."""

import operator
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from pengdnn.bridges.torch.translate.ops.call import op_name
from pengdnn.partition.steps import before_steps

_SUMS = {
    *("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "convolution"),
    *("sum", "nansum", "mean", "prod", "cumsum", "cumprod", "var", "std", "var_mean", "std_mean"),
    *("linalg_vector_norm", "_embedding_bag", "_embedding_bag_forward_only"),
    *("avg_pool2d", "avg_pool3d", "_adaptive_avg_pool2d", "_adaptive_avg_pool3d"),
    *("_scaled_dot_product_flash_attention_for_cpu", "scatter_add"),
}
_STEPS_TO_FLOATS = (
    *("floor", "ceil", "round", "trunc", "frac", "sign", "sgn", "remainder", "fmod", "heaviside"),
    *("div.Tensor_mode", "div.Scalar_mode", "threshold", "hardshrink", "histc", "histogram"),
    *("fake_quantize", "_fake_quantize", "quantize", "unique", "_unique", "mode", "bernoulli"),
)
# They read a tensor's shape or type, or give flags that no float's last bits decide.
_NEVER_STEPS = ("sym_", "new_", "_assert", "isnan", "isinf", "isfinite")


def is_sum(node: Any) -> bool:
    return op_name(node).partition(".")[0] in _SUMS


def chains(nodes: Sequence[Any], settled: Container[Any]) -> set[Any]:
    """The steps, and all that leads to them. No last bits decide those that are `settled`."""
    steps = {node for node in nodes if _is_step(node) and node not in settled}
    return steps | before_steps(steps, lambda n: filter(holds_floats, n.all_input_nodes), is_sum)


def holds_floats(node: Any) -> bool:
    return any(
        isinstance(leaf, float | torch.SymFloat)
        or (isinstance(leaf, torch.Tensor) and (leaf.is_floating_point() or leaf.is_complex()))
        for leaf in tree_leaves(node.meta.get("val"))
    )


def _is_step(node: Any) -> bool:
    if node.op != "call_function" or not any(map(holds_floats, node.all_input_nodes)):
        return False
    if not isinstance(node.target, torch._ops.OpOverload):
        # A branch or a loop may hold any step. Taking the positions of a max or top-k is a step.
        is_pick = node.target is operator.getitem
        return not holds_floats(node) if is_pick else True
    name = op_name(node)
    if name.startswith(_NEVER_STEPS) or name.partition(".")[0].endswith("_like"):
        return False
    is_unknown = node.target.namespace not in ("aten", "pengdnn")
    return is_unknown or name.startswith(_STEPS_TO_FLOATS) or not holds_floats(node)
