"""Values, the operations that make them, and graphs."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.formula import IDENTITY, Formula
from pengdnn.kernels.gemm import FMA, Multiplier
from pengdnn.kernels.view import View, row_major


class Op:
    """What a value is made by. Each is a frozen dataclass of attributes."""


@dataclass(frozen=True)
class Input(Op):
    name: str
    is_weight: bool = False
    """It is the same in every run, so whatever depends on weights alone is computed once."""
    strides: Shape | None = None
    """Constants or symbols of their own. None means row-major."""


@dataclass(frozen=True)
class Map(Op):
    """Elementwise, over operands of its own shape. With no operands it is a constant."""

    formula: Formula = IDENTITY


@dataclass(frozen=True)
class TakesPostOps(Op):
    """Takes post-ops: a formula of its sums, as input 0, and of operands that fusion appends."""

    formula: Formula = field(default=IDENTITY, kw_only=True)


@dataclass(frozen=True)
class MatMul(TakesPostOps):
    """formula(a @ b, *rest). b is one matrix, or has a's batch axes."""

    form: Literal["wide", "packed", "thin"] = "wide"


@dataclass(frozen=True)
class Packed(Op):
    """A matrix in the order in which the GEMM reads it: flat, or a row for each of a stack."""

    multiplier: Multiplier = FMA


@dataclass(frozen=True)
class Reduce(Op):
    """reducer(formula(*operands)) over an axis, which stays with size 1."""

    reducer: str
    axis: int
    formula: Formula = IDENTITY


@dataclass(frozen=True)
class Softmax(Op):
    axis: int


@dataclass(frozen=True)
class Gather(Op):
    """Entries of a table along an axis, by ids."""

    axis: int
    label: str = field(compare=False)
    """What the error for a bad id calls this lookup."""


@dataclass(frozen=True)
class Concat(Op):
    axis: int


@dataclass(frozen=True)
class Iota(Op):
    """0, 1, 2, ..."""


@dataclass(frozen=True)
class Repeat(Op):
    """Its operand tiled along an axis. Rules move work in front of it, and then spell it out."""

    axis: int
    count: Size


@dataclass(frozen=True)
class Store(Op):
    """An output's buffer. Only the scheduler makes these."""


class ViewOp(Op):
    """Another way to look at the one operand, which moves no data."""

    def apply(self, view: View, shape: Shape) -> View | None:
        """None where the operand's strides do not allow it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Reshape(ViewOp):
    def apply(self, view: View, shape: Shape) -> View | None:
        return view.reshape(shape)


@dataclass(frozen=True)
class Transpose(ViewOp):
    order: tuple[int, ...]

    def apply(self, view: View, shape: Shape) -> View:
        return view.transpose(self.order)


@dataclass(frozen=True)
class Slice(ViewOp):
    axis: int
    start: Size
    step: int = 1

    def apply(self, view: View, shape: Shape) -> View:
        return view.slice(self.axis, self.start, shape[self.axis], self.step)


@dataclass(frozen=True)
class Expand(ViewOp):
    """Broadcasts, at an unchanged rank."""

    def apply(self, view: View, shape: Shape) -> View:
        return view.expand(shape)


@dataclass(frozen=True)
class Assume(ViewOp):
    """Writes the operand's sizes another way, which a Check proves equal at run time."""

    def apply(self, view: View, shape: Shape) -> View:
        return replace(view, shape=shape)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    op: Op
    operands: tuple["Value", ...]
    dtype: DType
    shape: Shape
    is_static: bool
    """It depends on weights alone, and its shape is known."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def root(self) -> "Value":
        """The value whose memory this one is a view of, or itself."""
        value = self
        while isinstance(value.op, ViewOp):
            (value,) = value.operands
        return value

    def view(self, of_root: Callable[["Value"], View]) -> View | None:
        if not isinstance(self.op, ViewOp):
            return of_root(self)
        inner = self.operands[0].view(of_root)
        return inner and self.op.apply(inner, self.shape)

    def plain_view(self, buffer: object = None) -> View:
        """Of a root: an input as it arrives, and anything else row-major."""
        strides = self.op.strides if isinstance(self.op, Input) else None
        return View(buffer, self.dtype, self.shape, strides or row_major(self.shape))

    def __repr__(self) -> str:
        return f"{type(self.op).__name__}{list(self.shape)}"


@dataclass(frozen=True)
class Check:
    """Two sizes that must agree at run time."""

    message: str
    actual: Size
    expected: Size
    may_be_one: bool = False


@dataclass(frozen=True)
class Output:
    """How the host takes one of a graph's results."""

    name: str
    strides: Shape | None = None
    """Over symbols that the inputs bind. None means row-major."""


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    declared: tuple[Output, ...]
    """One for each of `outputs`."""
    checks: tuple[Check, ...] = ()

    def values(self) -> list[Value]:
        return in_order(self.outputs)

    def consumers(self) -> dict[Value, list["Value | None"]]:
        """One entry for each use. None stands for being an output."""
        found: dict[Value, list[Value | None]] = defaultdict(list)
        for value in self.values():
            for operand in value.operands:
                found[operand].append(value)
        for output in self.outputs:
            found[output].append(None)
        return found


def in_order(
    results: Iterable[Value], is_leaf: Callable[[Value], bool] = lambda value: False
) -> list[Value]:
    """All that `results` need, operands first. Depth first, which keeps live ranges short."""
    done: dict[Value, None] = {}
    stack = [(value, False) for value in reversed(list(results))]
    while stack:
        value, is_expanded = stack.pop()
        if is_expanded or is_leaf(value):
            done[value] = None
        elif value not in done:
            stack.append((value, True))
            stack.extend((operand, False) for operand in reversed(value.operands))
    return list(done)
