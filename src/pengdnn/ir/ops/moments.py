"""Variances, and the means on which a graph centres its values."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.reductions.moments import Centre, Spread
from pengdnn.kernels.view import View


@dataclass(frozen=True, kw_only=True)
class _Moment(KernelOp):
    axis: int = 0
    """It stays, with size 1."""

    def operand_axes(self, value: Value, axis: int) -> list[int | None] | None:
        return None if axis == self.axis else [axis]

    def lines(self, site: Site) -> tuple[View, View]:
        out, x = (view.move_last(self.axis) for view in (site.out, *site.operands))
        return out.expand(x.shape), x


class Mean(_Moment):
    def kernel(self, site: Site) -> Kernel:
        return Centre(*self.lines(site))


@dataclass(frozen=True)
class Variance(_Moment):
    correction: float
    is_root: bool

    def kernel(self, site: Site) -> Kernel:
        return Spread(*self.lines(site), self.correction, self.is_root)


def variance(
    build: Builder, x: Value, axes: Collection[int], correction: float, is_root: bool = False
) -> Value:
    """Or its root. It divides by the count less `correction`. The axes stay, with size 1."""
    if not x.dtype.is_float:
        raise Unsupported(f"no variance kernel for {x.dtype.name.lower()}")
    return _moment(build, Variance(correction, is_root), x, axes)


def exact_mean(build: Builder, x: Value, axes: Collection[int]) -> Value:
    """Of a constant line, it is that constant to the last bit. The axes stay, with size 1."""
    return _moment(build, Mean(), x, axes)


def _moment(build: Builder, op: _Moment, x: Value, axes: Collection[int]) -> Value:
    """The axes become one, in the place of the last of them."""
    before = [a for a in range(max(axes, default=0)) if a not in axes]
    after = [a for a in range(x.rank) if a not in axes and a not in before]
    outer, inner = (tuple(x.shape[a] for a in kept) for kept in (before, after))
    lines = build.transpose(x, [*before, *sorted(axes), *after])
    lines = build.reshape(lines, (*outer, product(x.shape[a] for a in axes), *inner))
    result = build.make(replace(op, axis=len(outer)), (lines,), DType.F32, (*outer, 1, *inner))
    return build.reshape(result, tuple(1 if a in axes else n for a, n in enumerate(x.shape)))
