"""Puts the operands of convolutions and pools into the layouts that their kernels read."""

from dataclasses import replace

from pengdnn.ir import Value
from pengdnn.ir.ops.convolution import Convolution, PackedFilters
from pengdnn.ir.ops.windows import WindowOp, channels_last
from pengdnn.jit.size import Shape
from pengdnn.kernels.gemm import Blocking
from pengdnn.passes.rewriting import Rewriter
from pengdnn.targets import Target


def put_channels_last(build: Rewriter, value: Value) -> Value | None:
    """The result becomes a transposed view, which the next window reads with no copy."""
    op = value.op
    if not isinstance(op, WindowOp) or not op.channels_first:
        return None
    own, rest = value.operands[: op.own_operands], value.operands[op.own_operands :]
    operands = *own, *(channels_last(build, each) for each in rest)
    result = build.make(replace(op, channels_first=False), *operands)
    return build.transpose(result, [0, value.rank - 1, *range(1, value.rank - 1)])


def lay_out_window_operands(build: Rewriter, value: Value, target: Target) -> Value | None:
    op = value.op
    if not isinstance(op, WindowOp):
        return None
    (x, *weights), rest = value.operands[: op.own_operands], value.operands[op.own_operands :]
    if not isinstance(op, Convolution):
        weights = [_with_strides(build, each, (1,)) for each in weights]
    elif not isinstance(weights[0].op, PackedFilters):
        depth, outputs = weights[0].shape
        floats = Blocking(target, depth, outputs // op.groups).packed_size
        weights = [build.make(PackedFilters((op.groups, floats)), *weights)]
    post_operands = (_with_strides(build, each, (0, 1)) for each in rest)
    return build.make(op, _with_strides(build, x, (1,)), *weights, *post_operands)


def _with_strides(build: Rewriter, x: Value, allowed: Shape) -> Value:
    """Copied, unless its last axis has one of these strides."""
    view = x.view(Value.plain_view)
    is_fine = view is None or view.strides[-1] in allowed or view.shape[-1] in (0, 1)
    return x if is_fine else build.copy(x)
