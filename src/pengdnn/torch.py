"""PyTorch models on our kernels. `torch.compile(model, backend="pengdnn")` needs no import."""

import operator
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from pengdnn.bridges.torch.capture.backend import compile_traced
from pengdnn.bridges.torch.capture.dynamo import Listener
from pengdnn.bridges.torch.capture.optimized import Optimized, explained
from pengdnn.bridges.torch.export import opened
from pengdnn.bridges.torch.partition.explanation import Explanation
from pengdnn.bundle import export as bundles
from pengdnn.bundle.export import BundleReport
from pengdnn.folders import check_destination
from pengdnn.log import verbose
from pengdnn.precision.gate import limit_for
from pengdnn.targets import target_named

__all__ = ["backend", "explain", "export", "optimize", "refresh"]

_Path = str | os.PathLike[str]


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


def export(
    module: torch.nn.Module,
    example_inputs: tuple[Any, ...],
    out_dir: _Path,
    *,
    dynamic_axes: Iterable[int] = (0,),
    inputs: Iterable[tuple[Any, ...]] = (),
    targets: Iterable[str] = (),
    precision: str = "f32",
    max_error: float | None = None,
) -> BundleReport:
    """Write a bundle for `pengdnn.load` and `pengdnn serve`, once it agrees with eager mode.

    Its inputs are named after the parameters of `forward`. `inputs` holds more calls to check.
    `targets` names the CPUs to compile for, and defaults to this one.
    `precision` may be "bf16", "f16", "int8" or "int4", for what keeps scores within `max_error`.
    Raises PengDNNError, with nothing written, if the module does not compile whole or disagrees.
    """
    axes = _checked(module, example_inputs, dynamic_axes)
    check_destination(Path(out_dir))
    names = targets.split(",") if isinstance(targets, str) else targets
    gate = limit_for(precision, max_error, has_requests=True, has_labels=False)
    settings = bundles.Settings(list(map(target_named, names)), precision, gate)
    with opened(module, [example_inputs, *inputs], axes) as (whole, source):
        return bundles.export(whole, source, Path(out_dir), settings, verbose)


def refresh(
    bundle: _Path,
    module: torch.nn.Module,
    example_inputs: tuple[Any, ...],
    out_dir: _Path,
    *,
    dynamic_axes: Iterable[int] = (0,),
    inputs: Iterable[tuple[Any, ...]] = (),
) -> BundleReport:
    """Write a bundle with `bundle`'s code and `module`'s weights, through the same check.

    It compiles nothing, and raises PengDNNError if the module's graph has changed.
    """
    axes = _checked(module, example_inputs, dynamic_axes)
    check_destination(Path(out_dir), Path(bundle))
    with opened(module, [example_inputs, *inputs], axes) as (whole, source):
        return bundles.refresh(Path(bundle), whole, source, Path(out_dir), verbose)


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
