"""Running totals, and totals by row number."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.reductions import AlongAxis
from pengdnn.ir.value import Op, Tile, Type, Value, with_size
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size, product
from pengdnn.kernels.formula import FUNCTIONS
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.lookups.bag import Mode
from pengdnn.kernels.lookups.scatter import ScatterSum
from pengdnn.kernels.reductions.running import Running

Order = Literal["skipping", "any", "sorted"]
"""What row numbers may be. Negative ones are left out if "skipping", and otherwise a misfit."""


@dataclass(frozen=True)
class RunningTotal(AlongAxis):
    function: str
    axis: int
    in_double: bool

    def infer(self, *operands: Value) -> Type:
        return operands[0].type

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        out, x = (view.move_last(self.axis) for view in (tile.out, *tile.operands))
        yield Running(out, x, self.function, self.in_double)


@dataclass(frozen=True)
class SegmentSum(Op):
    """Of values and their rows. Only a plain, skipping sum has a kernel: a pass pools the rest."""

    count: Size
    label: str = field(compare=False)
    mode: Mode = "sum"
    order: Order = "skipping"
    ends_at_last_entry: bool = False
    """`count` was measured on these very rows."""

    def infer(self, *operands: Value) -> Type:
        return Type(operands[0].dtype, with_size(operands[0].shape, 0, self.count))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        values, rows = tile.operands
        guard = tile.guard(FaultKind.BAD_ID, self.label, tile.value.operands[1])
        yield ScatterSum(tile.out, values, rows, guard)


def running_total(
    build: Builder, function: str, x: Value, axis: int, in_double: bool = False
) -> Value:
    """`function` is "add" or "mul"."""
    _check_type(function, x)
    if function == "add" and x.dtype.is_integer and x.op == build.constant(1, x.dtype, x.shape).op:
        line = tuple(size if a == axis else 1 for a, size in enumerate(x.shape))  # As in a mask.
        counts = build.apply("add", build.reshape(build.iota(x.shape[axis], x.dtype), line), 1)
        return build.expand(counts, x.shape)
    return build.make(RunningTotal(function, axis, in_double), x)


def segment_sum(
    build: Builder,
    values: Value,
    rows: Value,
    count: Size,
    mode: Mode = "sum",
    order: Order = "skipping",
    ends_at_last_entry: bool = False,
) -> Value:
    """`rows` covers the leading axes of `values`."""
    _check_type("add" if (mode, order) == ("sum", "skipping") else "div", values)
    if not rows.dtype.is_integer:
        raise Unsupported("row numbers must be integers")
    entries, inner = product(rows.shape), values.shape[rows.rank :]
    values = build.assume(values, rows.shape + inner, "values and row numbers differ")
    operands = build.reshape(values, (entries, *inner)), build.reshape(rows, (entries,))
    return build.make(SegmentSum(count, build.label, mode, order, ends_at_last_entry), *operands)


def _check_type(function: str, x: Value) -> None:
    if x.dtype not in FUNCTIONS[function].takes:
        raise Unsupported(f"no {function} kernel for {x.dtype.name.lower()}")
