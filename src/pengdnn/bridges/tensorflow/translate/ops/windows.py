"""Convolution and pooling, with channels last, which is all that TensorFlow has on every CPU."""

from collections.abc import Sequence
from typing import Any, Final

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, even_share, valid
from pengdnn.bridges.tensorflow.translate.ops.slices import require_room
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.movement import padded
from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.pooling import pool
from pengdnn.jit.size import Size, exact_quotient, maximum, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def _convolution(call: Call) -> Value:
    call.ignore("use_cudnn_on_gpu")
    build, (x, weights) = call.build, call.values()
    if x.rank != weights.rank or x.rank < 4:
        raise Unsupported("the ranks do not fit")
    *taps, depth, width = weights.shape
    dilations = _spatial(call, "dilations")
    if call.node.op == "DepthwiseConv2dNative":
        if set(dilations) != {1}:
            raise Unsupported("what TensorFlow does with its dilations depends on the build")
        build.require(x.shape[-1], depth, "the channel counts differ")
        weights, groups = build.reshape(weights, (*taps, 1, depth * width)), depth
    else:
        groups = exact_quotient(x.shape[-1], depth) or 1
    window = _window(call, taps, dilations)
    is_plain = {*taps, *window["strides"], groups} == {1} and call.attr("padding").s != b"EXPLICIT"
    if is_plain:
        return build.matmul(x, build.reshape(weights, weights.shape[-2:]))
    return convolution(build, x, weights, groups=groups, **window)


@translates("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")
def _pool(call: Call) -> Value:
    kind: Final = "max" if call.node.op.startswith("Max") else "average"
    taps = _spatial(call, "ksize")
    if call.attr("padding").s == b"EXPLICIT":
        raise Unsupported("pooling with explicit padding has no kernel")
    return pool(call.build, kind, call[0], taps, **_window(call, taps, [1] * len(taps)))


@translates("SpaceToBatchND")
def _space_to_batch(call: Call) -> Value:
    """With its inverse, this is how `tf.nn.convolution` dilates."""
    build, x, (blocks, margins) = call.build, call[0], _blocks(call)
    split: list[Size] = []
    for axis, (block, margin) in enumerate(zip(blocks, margins, strict=True), 1):
        x = padded(build, x, axis, *margin, build.constant(0, x.dtype))
        split += even_share(x.shape[axis], block), block
    batch, rest, end = x.shape[0], x.shape[len(blocks) + 1 :], len(split) + 1
    x = build.reshape(x, (batch, *split, *rest))
    x = build.transpose(x, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, x.rank)])
    return build.reshape(x, (batch * product(blocks), *split[::2], *rest))


@translates("BatchToSpaceND")
def _batch_to_space(call: Call) -> Value:
    build, x, (blocks, margins) = call.build, call[0], _blocks(call)
    count, batch = len(blocks), even_share(x.shape[0], product(blocks))
    sizes = [size * block for size, block in zip(x.shape[1:], blocks, strict=False)]
    rest, pairs = x.shape[count + 1 :], [a for i in range(count) for a in (count + 1 + i, i)]
    x = build.reshape(x, (*blocks, batch, *x.shape[1:]))
    x = build.transpose(x, [count, *pairs, *range(2 * count + 1, x.rank)])
    x = build.reshape(x, (batch, *sizes, *rest))
    for axis, (size, (before, after)) in enumerate(zip(sizes, margins, strict=True), 1):
        require_room(build, before + after, size)
        x = build.slice(x, axis, before, maximum(size - before - after, 0))
    return x


def _blocks(call: Call) -> tuple[list[int], list[tuple[Size, Size]]]:
    blocks, margins = call.integers(1), valid(call.sizes(2))
    if min(blocks, default=0) < 1 or len(blocks) >= call[0].rank or len(margins) != 2 * len(blocks):
        raise Unsupported("the blocks do not fit the operand")
    return blocks, list(zip(margins[::2], margins[1::2], strict=True))


def _spatial(call: Call, name: str) -> list[int]:
    numbers = list(call.attr(name).list.i)
    if len(numbers) != call[0].rank or (numbers[0], numbers[-1]) != (1, 1) or min(numbers) < 1:
        raise Unsupported(f"only {name} along the spatial axes have a kernel")
    return numbers[1:-1]


def _window(call: Call, taps: Sequence[Size], dilations: list[int]) -> dict[str, Any]:
    strides, mode = _spatial(call, "strides"), call.attr("padding").s
    window = {"strides": strides, "dilations": dilations}
    if mode == b"SAME":
        return window | {"padding": "same"}
    widths = list(call.attr("explicit_paddings").list.i) if mode == b"EXPLICIT" else []
    widths = widths or [0] * 2 * call[0].rank
    if any(widths[:2] + widths[-2:]):
        raise Unsupported("it pads the batch or the channels")
    padding = list(zip(widths[2:-2:2], widths[3:-2:2], strict=True))
    axes = zip(call[0].shape[1:-1], taps, strides, dilations, padding, strict=True)
    for size, tap_count, stride, dilation, margin in axes:
        # TensorFlow lets a window overhang by less than two strides, and gives an empty axis.
        require_room(call.build, (tap_count - 1) * dilation + 2, size + sum(margin) + 2 * stride)
    return window | {"padding": padding}
