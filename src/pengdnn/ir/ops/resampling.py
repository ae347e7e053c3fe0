"""Nearest and linear resampling of an image's spatial axes."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal, TypeAlias

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.ops.windows import WindowOp, checked_input
from pengdnn.ir.value import Tile, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, if_less, maximum, minimum, product
from pengdnn.kernels.formula import BEFORE_A_STEP
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.windows import Resample

Alignment: TypeAlias = Literal["centres", "corners", "starts"]
"""What coincides in the two grids: their outer edges, so that each pixel is a square about its
centre; their first and their last pixels; or their first pixels alone."""


class Nearest(WindowOp):
    """It takes x, and for each spatial axis a vector of where the outputs lie in x."""

    IS_LINEAR: ClassVar[bool] = False

    @property
    def own_operands(self) -> int:
        return 1 + len(self.space)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield Resample(*self.common(tile), tile.operands[1 : self.own_operands], self.IS_LINEAR)


class Linear(Nearest):
    IS_APPROXIMATE = IS_LINEAR = True


def resample(
    build: Builder,
    x: Value,
    space: Sequence[Size],
    *,
    is_linear: bool,
    alignment: Alignment = "centres",
    channels_first: bool = False,
) -> Value:
    """To these spatial sizes. In f32, whatever the input's type."""
    x = checked_input(build, x, channels_first)
    if len(space) != x.rank - 2:
        raise Unsupported(f"the new size does not have the input's {x.rank - 2} spatial axes")
    is_empty = if_less(0, product(x.shape[1:-1]), 0, minimum(product(space), 1))
    build.require(is_empty, 0, "an empty image has nothing to resample")
    positions = [
        _positions(build, old, new, is_linear, alignment)
        for old, new in zip(x.shape[1:-1], space, strict=True)
    ]
    op = (Linear if is_linear else Nearest)((), tuple(space), x.shape[-1], channels_first)
    return build.make(op, x, *positions)


def _positions(
    build: Builder, old: Size, new: Size, is_linear: bool, alignment: Alignment
) -> Value:
    """Rounded step by step as TensorFlow and PyTorch do, since the last bit can pick a pixel."""

    def f(function: str, *arguments: Value | float) -> Value:
        return build.apply(BEFORE_A_STEP.get(function, function), *arguments)

    spans = (old - 1, maximum(new - 1, 1)) if alignment == "corners" else (old, new)
    step = f("div", *(scalar(build, span, DType.F32) for span in spans))
    outputs = build.cast(build.iota(new, DType.I32), DType.F32)
    if alignment == "centres":
        centres = f("mul", f("add", outputs, 0.5), step)
        return f("sub", centres, 0.5) if is_linear else centres
    positions = f("mul", outputs, step)
    if is_linear or alignment == "starts":
        return positions
    is_late = f("greater_equal", f("sub", positions, f("floor", positions)), 0.5)
    return f("select", is_late, f("ceil", positions), positions)
