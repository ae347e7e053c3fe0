from collections.abc import Sequence
from dataclasses import dataclass, replace

from pengdnn.ir import graph as ir
from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.ir.ops.windows import (
    Padding,
    WindowOp,
    checked_input,
    image_shape,
    place_window,
)
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.gemm import Blocking
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.windows import Dense, Depthwise, PackFilters
from pengdnn.targets import Target

# With more outputs for each channel, they fill enough of a GEMM tile. With fewer, the channels
# are repeated for the depthwise kernel.
_MOST_REPEATS = 7


@dataclass(frozen=True)
class PackedFilters(KernelOp):
    def kernel(self, site: Site) -> Kernel:
        return PackFilters(site.out, *site.operands)


@dataclass(frozen=True)
class Convolution(WindowOp):
    """Its weights are a matrix of [taps x channels, outputs]."""

    OWN_OPERANDS = 2

    groups: Size
    channels: Size
    """Of the input, in one group."""

    def weights_laid_out(self, build: Builder, weights: Value, target: Target) -> Value:
        if isinstance(weights.op, PackedFilters):
            return weights
        depth, outputs = weights.shape
        floats = Blocking(target, depth, outputs // self.groups).packed_size
        return build.make(PackedFilters(), [weights], weights.dtype, (self.groups, floats))

    def kernel(self, site: Site) -> Kernel:
        kernel = Dense(*self.common(site), site.operands[1], self.channels)
        return replace(kernel, workspace=site.workspace(kernel.table(site.target).floats))


class DepthwiseConvolution(WindowOp):
    """Its weights are a matrix of [taps, channels]."""

    OWN_OPERANDS = 2

    def kernel(self, site: Site) -> Kernel:
        return Depthwise(*self.common(site), site.operands[1])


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
    x = build.view(ir.Assume(), x, (*x.shape[:-1], channels * groups))
    window, space = place_window(x.shape[1:-1], taps, strides, dilations, padding)
    matrix = build.reshape(build.cast(weights, DType.F32), (product(taps) * channels, outputs))

    op: WindowOp
    multiplier = outputs // groups
    if channels == 1 and groups != 1 and multiplier in range(1, _MOST_REPEATS + 1):
        op = DepthwiseConvolution(window, channels_first)
        repeated = build.expand(build.insert_axis(x, x.rank), (*x.shape, multiplier))
        x = x if multiplier == 1 else build.reshape(repeated, (*x.shape[:-1], outputs))
    else:
        op, x = Convolution(window, channels_first, groups, channels), build.cast(x, DType.F32)
    shape = image_shape(x.shape[0], space, outputs, channels_first)
    return build.make(op, (x, matrix), DType.F32, shape)
