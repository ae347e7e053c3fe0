"""Running totals, and totals by row number."""

from dataclasses import dataclass, field

from pengdnn.graph.builder import Builder, Unsupported
from pengdnn.graph.ir import Value
from pengdnn.graph.operations.base import KernelOp, Site
from pengdnn.jit.size import Size, product
from pengdnn.kernels.formula import FUNCTIONS
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.running import Running
from pengdnn.kernels.scatter import ScatterSum


@dataclass(frozen=True)
class RunningTotal(KernelOp):
    function: str
    axis: int

    def kernel(self, site: Site) -> Kernel:
        order = [self.axis, *(axis for axis in range(site.out.rank) if axis != self.axis)]
        return Running(site.out.transpose(order), site.operands[0].transpose(order), self.function)

    def operand_axes(self, value: Value, axis: int) -> list[int | None] | None:
        return None if axis == self.axis else [axis]


@dataclass(frozen=True)
class SegmentSum(KernelOp):
    name: str = field(compare=False)

    def kernel(self, site: Site) -> Kernel:
        values, rows = site.operands
        return ScatterSum(site.out, values, rows, site.guard(self.name))


def running_total(build: Builder, function: str, x: Value, axis: int) -> Value:
    """`function` is one of `kernels.formula`, such as "add"."""
    _check_type(function, x)
    return build.make(RunningTotal(function, axis), (x,), x.dtype, x.shape)


def segment_sum(build: Builder, values: Value, rows: Value, count: Size) -> Value:
    """`rows` covers the leading axes of `values`, in any order. Negative ones are left out."""
    _check_type("add", values)
    if not rows.dtype.is_integer:
        raise Unsupported("row numbers must be integers")
    entries, inner = product(rows.shape), values.shape[rows.rank :]
    values = build.assume(values, rows.shape + inner, "values and row numbers differ")
    operands = build.reshape(values, (entries, *inner)), build.reshape(rows, (entries,))
    return build.make(SegmentSum(build.site), operands, values.dtype, (count, *inner))


def _check_type(function: str, x: Value) -> None:
    if x.dtype not in FUNCTIONS[function].takes:
        raise Unsupported(f"no {function} kernel for {x.dtype.name.lower()}")
