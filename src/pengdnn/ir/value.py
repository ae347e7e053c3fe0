"""Values, and what every op must say of itself."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from pengdnn.errors import PengDNNError
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View, row_major
from pengdnn.targets import Target

Axes = list[int | None]
"""For each operand, the axis along which a tile reads it. None for one that is read whole."""


@dataclass(frozen=True)
class Type:
    dtype: DType
    shape: Shape


class Malformed(PengDNNError):
    """A graph breaks a rule of its own, which is a fault in pengdnn and never in a model."""


def expect(condition: object, rule: str) -> None:
    if not condition:
        raise Malformed(rule)


class Op:
    """What makes a value. Each is a frozen dataclass of attributes, which defines these methods.

    The scheduler knows no op by name: it asks.
    """

    IS_LOOKUP: ClassVar[bool] = False
    """It waits for memory more than it computes, so a tile does all such ops first."""

    IS_APPROXIMATE: ClassVar[bool] = False
    """It is no sum, and its last bits may differ from a host's, so it never leads to a step."""

    IS_CALL: ClassVar[bool] = False
    """It lowers to `kernels.calls`, which take whole row-major values, between stages of code."""

    @property
    def likeness(self) -> object:
        """Equal for ops that are likely to share a kernel."""
        return self

    def infer(self, *operands: "Value") -> Type | list[Type]:
        """The result's type and shape. With a list, `Builder.results` gives a value for each."""
        raise NotImplementedError

    def verify(self, value: "Value") -> None:
        """States with `expect` what the lowering takes for granted. Only the verifier calls it."""

    def operand_axes(self, value: "Value", axis: int, items: Size) -> Axes | None:
        """Says how to compute some of the `items` into which an axis of the results is cut.

        None means that the axis cannot be cut.
        """
        return None

    def multiply_adds(self, value: "Value") -> Size:
        """For reports. The scheduler goes by the cycles of the kernels that `lower` gives."""
        return 0

    def lower(self, tile: "Tile") -> Iterable[Kernel]:
        raise NotImplementedError(f"{type(self).__name__} has no lowering to kernels")

    def is_static(self, *operands: "Value") -> bool:
        """Whether it gives the same in every run."""
        return all(operand.is_static for operand in operands)

    def strides_of(self, shape: Shape) -> Shape:
        """Of the result, until the scheduler has chosen."""
        return row_major(shape)


class ViewOp(Op):
    """Another way to look at the one operand. It moves no data, and so has no kernel."""

    def apply(self, view: View) -> View | None:
        """None where the operand's strides do not allow it."""
        raise NotImplementedError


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
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @cached_property
    def result_types(self) -> list[Type]:
        """Of all that its op makes, starting with its own."""
        types = self.op.infer(*self.operands)
        return types if isinstance(types, list) else [types]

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
        return inner and self.op.apply(inner)

    def plain_view(self, buffer: object = None) -> View:
        """Of a root: an input as it arrives, and anything else row-major."""
        return View(buffer, self.dtype, self.shape, self.op.strides_of(self.shape))

    def __repr__(self) -> str:
        return f"{type(self.op).__name__}{list(self.shape)}"


@dataclass(frozen=True)
class Tile:
    """The part of a value that one call of its kernels computes."""

    value: Value
    outs: tuple[View, ...]
    """The tile's part of each result."""
    operands: tuple[View, ...]
    """What it reads of each operand, by `Op.operand_axes`."""
    axis: int | None
    """Of the results, along which they are cut. None if the tile is all of them."""
    first: Size
    """Where the tile starts along that axis."""
    target: Target
    guard: Callable[[FaultKind, str, Value], Guard]
    """Gives a kernel the means to report bad data. It takes what the error calls the operation,
    and the operand that would be at fault."""
    workspace: Callable[[Size], View]
    """Takes a number of floats, and gives room for them that is the running thread's own."""

    @property
    def out(self) -> View:
        return self.outs[0]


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


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    sizes = list(shape)
    sizes[axis] = size
    return tuple(sizes)
