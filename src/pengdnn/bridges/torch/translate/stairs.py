"""Buckets of an integer's logarithm, as of the time between two events, with PyTorch's very edges.

Our logarithm may differ from PyTorch's in its last bits. So it only picks the nearest edge, and the
integer is compared with where PyTorch itself puts that edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from pengdnn.bridges.torch.translate.ops.call import Call, op_name
from pengdnn.ir import Value
from pengdnn.ir.ops.numbers import listed
from pengdnn.jit.dtypes import DType

_LOGARITHMS = "log", "log2", "log10", "log1p"
_SCALINGS, _SHIFTS = ("mul.Tensor", "div.Tensor"), ("add.Tensor", "sub.Tensor")
_INTEGERS = torch.int32, torch.int64
_LARGEST, _MOST_STEPS, _MOST_LINKS = 2**63 - 1, 1024, 8
# Floats on each side of an edge in which PyTorch's logarithm must rise. It errs by a few hundred.
_WINDOW = 2048


@dataclass(frozen=True)
class Stairs:
    source: Any
    """The node of the integers."""
    least: int
    """Below it, the logarithm is -inf or NaN."""
    lowest_step: int
    ends: tuple[int, ...]
    """For each step from the lowest on, the greatest integer that gives no higher one."""

    def climbed(self, call: Call, integers: Value, level: Value) -> Value:
        """`level` is what the step rounds, as we compute it."""
        build, apply = call.build, call.build.apply

        def rounded(x: Value) -> Value:
            return apply("floor", x) if call.op == "floor" else call.operand(x)

        guess = build.cast(rounded(apply("sub", level, 0.5)), DType.I64)
        guess = apply("maximum", guess, self.lowest_step)
        place = apply("minimum", apply("sub", guess, self.lowest_step), len(self.ends) - 1)
        integers = build.cast(integers, DType.I64)
        is_past = apply("less", build.gather(listed(build, self.ends, DType.I64), place), integers)
        step = build.cast(apply("add", guess, build.cast(is_past, DType.I64)), call.dtype)
        return apply("select", apply("less", integers, self.least), rounded(level), step)


def stairs_of(step: Any) -> Stairs | None:
    chain = _chain(step)
    if not chain:
        return None

    def through(links: Sequence[Any], x: Any) -> Any:
        for link in links:
            x = link.target(x, *link.args[1:], **link.kwargs)
        return x

    def steps(x: Any) -> Any:
        return through(chain, x).long()

    with torch._subclasses.fake_tensor.unset_fake_temporarily():
        levels = through(chain[:-1], torch.tensor([-1, 0, 1, _LARGEST]))
        least = 1 - int(levels[1].isfinite())
        if levels[least].isfinite() or not levels[least + 1 :].abs().max() < _MOST_STEPS:
            return None
        lowest, highest = steps(torch.tensor([least, _LARGEST])).tolist()
        wanted = torch.arange(lowest, highest + 1)
        ends = torch.full_like(wanted, least)
        for bit in reversed(range(63)):
            further = ends + (_LARGEST - ends).clamp(max=1 << bit)
            ends = further.where(steps(further) <= wanted, ends)
        around = ends.float().view(torch.int32)[:, None] + torch.arange(-_WINDOW, _WINDOW).int()
        near = around.view(torch.float32).nan_to_num(0).clamp(least, 2.0**63 - 2.0**39).long()
        is_clean = torch.equal(steps(near) <= wanted[:, None], near <= ends[:, None])
        return Stairs(chain[0].args[0], least, lowest, tuple(ends.tolist())) if is_clean else None


def _chain(step: Any) -> list[Any]:
    """The rising functions from an integer tensor up to the step, with one logarithm among them."""
    is_cast = op_name(step) == "_to_copy" and step.meta["val"].dtype in _INTEGERS
    chain = [step] if is_cast or op_name(step) == "floor" else []
    while 0 < len(chain) <= _MOST_LINKS:
        link = chain[0].args[0]
        dtype = getattr(link.meta.get("val"), "dtype", None)
        if dtype in _INTEGERS:
            return chain if sum(op_name(each) in _LOGARITHMS for each in chain) == 1 else []
        if dtype is not torch.float32 or not _rises(link):
            break
        chain.insert(0, link)
    return []


def _rises(link: Any) -> bool:
    if op_name(link) in _SCALINGS + _SHIFTS:
        number = link.args[1]
        is_plain = isinstance(number, int | float) and not link.kwargs
        return is_plain and (number > 0 or op_name(link) in _SHIFTS)
    return op_name(link) in (*_LOGARITHMS, "_to_copy")
