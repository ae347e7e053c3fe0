"""Variances, and the means on which a graph centres its values."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pengdnn.graph import ir
from pengdnn.graph.builder import Builder, Unsupported
from pengdnn.graph.ir import Graph, Value
from pengdnn.graph.operations.base import KernelOp, Site
from pengdnn.graph.operations.totals import reduce_axes
from pengdnn.graph.patterns import unexpanded
from pengdnn.graph.rewriting import Rewriter
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.moments import Centre, Spread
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


def with_exact_centres(graph: Graph) -> Graph:
    """A mean that meets its own operand again, as in x - mean(x), is exact on a constant line.

    A spelled-out norm or deviation would blow its last bit up to the size of the whole result.
    """
    build, made = Rewriter(), dict[Value, Value]()
    for value in graph.values():
        made[value] = build.remake(value, [made[operand] for operand in value.operands])
    centres = {}
    for value in made.values():
        operands = value.operands if isinstance(value.op, ir.Map) else ()
        for x, other in ((a, unexpanded(b)) for a in operands for b in operands):
            axes = [a for a in range(x.rank) if other.shape[a] == 1 != x.shape[a]]
            if axes and x.dtype is DType.F32 and other.root is reduce_axes(build, "mean", x, axes):
                centres[other.root] = x, axes
    if not centres:
        return graph
    graph = replace(graph, outputs=tuple(made[output] for output in graph.outputs))
    for value in graph.values():
        if value in centres:
            x, axes = centres[value]
            made[value] = _moment(build, Mean(), made[x], axes)
        else:
            made[value] = build.remake(value, [made[operand] for operand in value.operands])
    return replace(graph, outputs=tuple(made[output] for output in graph.outputs))


def _moment(build: Builder, op: _Moment, x: Value, axes: Collection[int]) -> Value:
    """The axes become one, in the place of the last of them."""
    before = [a for a in range(max(axes, default=0)) if a not in axes]
    after = [a for a in range(x.rank) if a not in axes and a not in before]
    outer, inner = (tuple(x.shape[a] for a in kept) for kept in (before, after))
    lines = build.transpose(x, [*before, *sorted(axes), *after])
    lines = build.reshape(lines, (*outer, product(x.shape[a] for a in axes), *inner))
    result = build.make(replace(op, axis=len(outer)), (lines,), DType.F32, (*outer, 1, *inner))
    return build.reshape(result, tuple(1 if a in axes else n for a, n in enumerate(x.shape)))
