"""PyTorch models on our kernels. `torch.compile(model, backend="pengdnn")` needs no import."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from pengdnn.bridges.torch.capture.backend import compile_traced
from pengdnn.bridges.torch.capture.dynamo import Listener
from pengdnn.bridges.torch.capture.optimized import Optimized, explained
from pengdnn.bridges.torch.partition.explanation import Explanation

__all__ = ["backend", "explain", "optimize"]


def backend(graph: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Any:
    """What `torch.compile` finds under the name "pengdnn"."""
    return compile_traced(graph, example_inputs)


Listener(backend)


def optimize(
    module: torch.nn.Module, example_inputs: tuple[Any, ...], *, dynamic_axes: Iterable[int] = (0,)
) -> torch.nn.Module:
    """A module for inference that calls compiled programs directly, without Dynamo's guards.

    `example_inputs` holds the positional arguments of one call. The inputs' sizes may then vary
    along `dynamic_axes`. PyTorch runs a call that does not fit the example, with one warning.

    The result works on a snapshot: later changes to `module` do not reach it, except for writes
    to the tables of `nn.Embedding` and `nn.EmbeddingBag`, which the two share.
    """
    return Optimized(module, example_inputs, _checked(module, example_inputs, dynamic_axes))


def explain(
    module: torch.nn.Module, example_inputs: tuple[Any, ...], *, dynamic_axes: Iterable[int] = (0,)
) -> Explanation:
    """What `optimize` would fuse, and what would stay with PyTorch and why. Print the result."""
    return explained(module, example_inputs, _checked(module, example_inputs, dynamic_axes))


def _checked(module: object, example_inputs: object, dynamic_axes: Iterable[int]) -> set[int]:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if not isinstance(example_inputs, tuple):
        kind = type(example_inputs).__name__
        raise TypeError(f"example_inputs must be a tuple of arguments, such as (x,), not {kind}")
    axes = set(map(operator.index, dynamic_axes))
    if min(axes, default=0) < 0:
        raise ValueError("dynamic_axes count from the front, and cannot be negative")
    return axes
