"""A convolution as a matrix with a row for each output pixel, so that tiles can be any pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pengdnn.ir import Op, TakesPostOps, Tile, Type, Value
from pengdnn.ir.value import Axes
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, Kernel
from pengdnn.kernels.windows import Dense, Window
from pengdnn.kernels.windows.dense import SomeTaps
from pengdnn.kernels.windows.patches import Patches


@dataclass(frozen=True)
class ConvolutionRows(TakesPostOps):
    """Of an image and packed filters."""

    window: Window
    space: Shape
    shape: Shape
    taps: SomeTaps

    own_operands = 2

    def own_type(self, *operands: Value) -> Type:
        return Type(DType.F32, self.shape)

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None, None, *(0 for _ in value.operands[2:])] if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        x, filters, *rest = tile.operands
        common = tile.out, x, tuple(rest), self.formula, self.window, FIRST_UNIT, LAST_UNIT
        kernel = Dense(*common, filters, x.shape[-1], None, self.space, tile.first, self.taps)
        yield replace(kernel, workspace=tile.workspace(kernel.table(tile.target).floats))


@dataclass(frozen=True)
class PatchRows(Op):
    """Of an image: what the filters multiply, as `kernels.windows.patches` has it."""

    window: Window
    space: Shape
    shape: Shape
    pitch: Size

    def infer(self, *operands: Value) -> Type:
        return Type(operands[0].dtype, self.shape)

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None] if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield Patches(tile.out, tile.operands[0], self.window, self.space, tile.first, self.pitch)
