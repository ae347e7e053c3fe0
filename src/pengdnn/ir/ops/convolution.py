from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.views import Assume
from pengdnn.ir.ops.windows import (
    Padding,
    WindowOp,
    checked_input,
    place_window,
)
from pengdnn.ir.value import Op, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, product
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.windows import Dense, Depthwise, PackFilters

# With more outputs for each channel, they fill enough of a GEMM tile. With fewer, the channels
# are repeated for the depthwise kernel.
_MOST_REPEATS = 7


@dataclass(frozen=True)
class PackedFilters(Op):
    """A convolution's weights as its kernel reads them: a row for each group."""

    shape: Shape

    def infer(self, *operands: Value) -> Type:
        return Type(operands[0].dtype, self.shape)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield PackFilters(tile.out, *tile.operands)


@dataclass(frozen=True)
class Convolution(WindowOp):
    """Its weights are a matrix of [taps x channels, outputs], until a pass packs them."""

    groups: Size
    channels: Size
    """Of the input, in one group."""

    own_operands = 2

    def multiply_adds(self, value: Value) -> Size:
        return product(value.shape) * self.taps * self.channels

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        kernel = Dense(*self.common(tile), tile.operands[1], self.channels)
        yield replace(kernel, workspace=tile.workspace(kernel.table(tile.target).floats))


class DepthwiseConvolution(WindowOp):
    """Its weights are a matrix of [taps, channels]."""

    own_operands = 2

    def multiply_adds(self, value: Value) -> Size:
        return product(value.shape) * self.taps

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield Depthwise(*self.common(tile), tile.operands[1])


def convolution(
    build: Builder,
    x: Value,
    weights: Value,
    *,
    strides: Sequence[Size],
    padding: Padding,
    dilations: Sequence[Size],
    groups: Size = 1,
    channels_first: bool = False,
) -> Value:
    """In f32, whatever the operands' types. Symbolic steps and groups must be positive.

    [batch, *space, channels] meets weights of [*taps, channels / groups, outputs], or with
    `channels_first`, [batch, channels, *space] meets [outputs, channels / groups, *taps].
    """
    x = checked_input(build, x, channels_first)
    if not weights.dtype.is_float or weights.rank != x.rank:
        raise Unsupported("a convolution's weights must be floats of its input's rank")
    if isinstance(groups, int) and groups < 1:
        raise Unsupported(f"a convolution cannot have {groups} groups")
    if channels_first:
        weights = build.transpose(weights, [*range(2, x.rank), 1, 0])
    *taps, channels, outputs = weights.shape
    build.require(x.shape[-1], channels * groups, "the input's channels do not fit the weights")
    build.require(outputs % groups, 0, "the groups do not divide the outputs, and leave")
    x = build.view(Assume((*x.shape[:-1], channels * groups)), x)
    window, space = place_window(x.shape[1:-1], taps, strides, dilations, padding)
    matrix = build.reshape(build.cast(weights, DType.F32), (product(taps) * channels, outputs))

    op: WindowOp
    multiplier = outputs // groups
    if channels == 1 and groups != 1 and multiplier in range(1, _MOST_REPEATS + 1):
        op = DepthwiseConvolution(window, space, outputs, channels_first)
        repeated = build.expand(build.insert_axis(x, x.rank), (*x.shape, multiplier))
        x = x if multiplier == 1 else build.reshape(repeated, (*x.shape[:-1], outputs))
    else:
        op = Convolution(window, space, outputs, channels_first, groups, channels)
        x = build.cast(x, DType.F32)
    return build.make(op, x, matrix)
