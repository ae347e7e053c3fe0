"""Ops that only change how their operand's memory is read."""

from dataclasses import dataclass, replace

from pengdnn.ir.value import Axes, Type, Value, ViewOp, expect, with_size
from pengdnn.jit.size import Shape, Size, exact_quotient, product
from pengdnn.kernels.view import View


@dataclass(frozen=True)
class ToShape(ViewOp):
    shape: Shape

    def infer(self, *operands: Value) -> Type:
        return Type(operands[0].dtype, self.shape)


class Reshape(ToShape):
    def verify(self, value: Value) -> None:
        before, after = product(value.operands[0].shape), product(self.shape)
        expect(_may_be_equal(before, after), "a reshape keeps the element count")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        source, outer = value.operands[0].shape, product(self.shape[:axis])
        for old, size in enumerate(source):
            if product(source[:old]) == outer and exact_quotient(size, items):
                return [old]
        return None

    def apply(self, view: View) -> View | None:
        return view.reshape(self.shape)


class _AxisByAxis(ToShape):
    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [axis] if value.operands[0].shape[axis] == self.shape[axis] else None


class Expand(_AxisByAxis):
    """Broadcasts, at an unchanged rank."""

    def verify(self, value: Value) -> None:
        (x,) = value.operands
        expect(x.rank == value.rank, "a broadcast keeps the rank")
        pairs = zip(x.shape, self.shape, strict=True)
        expect(all(a == 1 or _may_be_equal(a, b) for a, b in pairs), "only a size of 1 broadcasts")

    def apply(self, view: View) -> View:
        return view.expand(self.shape)


class Assume(_AxisByAxis):
    """Writes the operand's sizes another way, which a Check proves equal at run time."""

    def verify(self, value: Value) -> None:
        (x,) = value.operands
        is_same = x.rank == value.rank and all(map(_may_be_equal, x.shape, self.shape))
        expect(is_same, "an assumption changes no size")

    def apply(self, view: View) -> View:
        return replace(view, shape=self.shape)


@dataclass(frozen=True)
class Transpose(ViewOp):
    order: tuple[int, ...]

    def infer(self, *operands: Value) -> Type:
        (x,) = operands
        return Type(x.dtype, tuple(x.shape[axis] for axis in self.order))

    def verify(self, value: Value) -> None:
        axes = list(range(value.operands[0].rank))
        expect(sorted(self.order) == axes, "a transpose names each axis once")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes:
        return [self.order[axis]]

    def apply(self, view: View) -> View:
        return view.transpose(self.order)


@dataclass(frozen=True)
class Slice(ViewOp):
    axis: int
    start: Size
    length: Size
    step: int = 1

    def infer(self, *operands: Value) -> Type:
        (x,) = operands
        return Type(x.dtype, with_size(x.shape, self.axis, self.length))

    def verify(self, value: Value) -> None:
        if isinstance(self.length, int) and self.length > 0:
            size = value.operands[0].shape[self.axis]
            ends = self.start, self.start + (self.length - 1) * self.step
            margins = (margin for end in ends for margin in (end, size - 1 - end))
            expect(all(m >= 0 for m in margins if isinstance(m, int)), "a slice stays in bounds")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return None if axis == self.axis else [axis]

    def apply(self, view: View) -> View:
        return view.slice(self.axis, self.start, self.length, self.step)


def _may_be_equal(a: Size, b: Size) -> bool:
    """Where a symbol is involved, a Check decides at run time."""
    return a == b or not (isinstance(a, int) and isinstance(b, int))
