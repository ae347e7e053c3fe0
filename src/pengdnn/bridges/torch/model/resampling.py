"""`F.interpolate` as an op of ours. PyTorch's own is written out as lookups when traced."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch._prims_common import suggest_memory_format

_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}

_LIBRARY = torch.library.Library("pengdnn", "FRAGMENT")
_LIBRARY.define("resample(Tensor x, SymInt[] size, bool is_linear, bool by_corners) -> Tensor")


def _in_pytorch(x: Any, size: Sequence[int], is_linear: bool, by_corners: bool) -> Any:
    mode, corners = (_LINEAR[x.ndim], by_corners) if is_linear else ("nearest", None)
    y = F.interpolate(x, size, mode=mode, align_corners=corners)
    return y.contiguous(memory_format=suggest_memory_format(x))


def _traced(x: Any, size: Sequence[int], is_linear: bool, by_corners: bool) -> Any:
    layout = suggest_memory_format(x)
    return torch.empty((*x.shape[:2], *size), dtype=x.dtype, device=x.device, memory_format=layout)


_LIBRARY.impl("resample", _in_pytorch, "CPU")
torch.library.register_fake("pengdnn::resample", _traced, lib=_LIBRARY)


def interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """Takes the place of `F.interpolate` in Dynamo's graph, where the call has already run once."""
    space = _new_sizes(input, size, scale_factor)
    if space is None or antialias or mode not in ("nearest", *_LINEAR.values()):
        options = mode, align_corners, recompute_scale_factor, antialias
        return F.interpolate(input, size, scale_factor, *options)
    return torch.ops.pengdnn.resample(input, space, mode != "nearest", bool(align_corners))


def export_rules() -> dict[Any, partial[Any]]:
    """For `run_decompositions`."""
    aten, rules = torch.ops.aten, {}
    for rank, mode in _LINEAR.items():
        for name in "nearest", mode:
            op = getattr(aten, f"upsample_{name}{rank - 2}d").vec
            rules[op] = partial(_exported, name != "nearest")
    return rules


def _exported(is_linear: bool, x: Any, size: Any, *rest: Any) -> Any:
    if (space := _new_sizes(x, size, rest[-1])) is None:
        return NotImplemented  # Which keeps PyTorch's op whole.
    return torch.ops.pengdnn.resample(x, space, is_linear, is_linear and rest[0])


def _new_sizes(x: Any, size: Any, factors: Any) -> list[Any] | None:
    """None unless they say all: a factor that is no whole number also moves the pixels."""
    given = factors if size is None else size
    each = list(given) if isinstance(given, Sequence) else [given] * (x.ndim - 2)
    if x.dtype != torch.float32 or x.device.type != "cpu":
        return None
    if size is not None:
        return each if all(isinstance(n, int | torch.SymInt) for n in each) else None
    if all(isinstance(factor, int | float) and factor == int(factor) for factor in each):
        return [length * int(factor) for length, factor in zip(x.shape[2:], each, strict=True)]
    return None
