"""The ops on images, with channels last, which is all that TensorFlow has on every CPU."""

from collections.abc import Sequence
from typing import Any, Final

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, even_share, valid
from pengdnn.bridges.tensorflow.translate.ops.slices import require_room
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.deconvolution import deconvolution
from pengdnn.ir.composites.movement import padded
from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.norms import local_response_norm
from pengdnn.ir.ops.pooling import pool
from pengdnn.ir.ops.resampling import resample
from pengdnn.ir.ops.windows import place_window
from pengdnn.jit.size import Shape, Size, exact_quotient, maximum, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def _convolution(call: Call) -> Value:
    call.ignore("use_cudnn_on_gpu")
    build, (x, weights) = call.build, call.values()
    if x.rank != weights.rank or x.rank < 4:
        raise Unsupported("the ranks do not fit")
    *taps, depth, width = weights.shape
    dilations = _spatial(call, "dilations", x.rank)
    if call.node.op == "DepthwiseConv2dNative":
        if set(dilations) != {1}:
            raise Unsupported("what TensorFlow does with its dilations depends on the build")
        build.require(x.shape[-1], depth, "the channel counts differ")
        weights, groups = build.reshape(weights, (*taps, 1, depth * width)), depth
    else:
        groups = exact_quotient(x.shape[-1], depth) or 1
    window = _window(call, x.shape, taps, dilations)
    is_plain = {*taps, *window["strides"], groups} == {1} and call.attr("padding").s != b"EXPLICIT"
    if is_plain:
        return build.matmul(x, build.reshape(weights, weights.shape[-2:]))
    return convolution(build, x, weights, groups=groups, **window)


@translates("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def _deconvolution(call: Call) -> Value:
    call.ignore("use_cudnn_on_gpu")
    build, shape, weights, x = call.build, valid(call.sizes(0)), call[1], call[2]
    if not len(shape) == weights.rank == x.rank > 3:
        raise Unsupported("the ranks do not fit")
    taps, dilations = weights.shape[:-2], _spatial(call, "dilations", x.rank)
    if set(dilations) != {1}:
        raise Unsupported("what TensorFlow does with its dilations depends on the build")
    options = _window(call, shape, taps, dilations)
    window, space = place_window(shape[1:-1], taps, **options)
    x = build.assume(x, (shape[0], *space, weights.shape[-1]), "the sizes do not fit the window")
    build.require(shape[-1], weights.shape[-2], "the channel counts differ")
    cropped = [slide.before for slide in window]
    return deconvolution(
        build,
        x,
        weights,
        shape[1:-1],
        strides=options["strides"],
        dilations=dilations,
        cropped=cropped,
    )


@translates("ResizeBilinear", "ResizeNearestNeighbor")
def _resize(call: Call) -> Value:
    build, x, space = call.build, call[0], valid(call.sizes(1))
    by_corners, by_centres = (call.attr(name).b for name in ("align_corners", "half_pixel_centers"))
    if x.rank != 4 or (by_corners and by_centres):
        raise Unsupported("TensorFlow would reject it")
    for size in (*x.shape[1:], *space):
        require_room(build, 1, size)
    alignment: Final = "corners" if by_corners else "centres" if by_centres else "starts"
    is_linear = call.node.op == "ResizeBilinear"
    return build.cast(
        resample(build, x, space, is_linear=is_linear, alignment=alignment), call.dtype
    )


@translates("LRN")
def _local_response_norm(call: Call) -> Value:
    radius = call.attr("depth_radius").i
    if call[0].rank != 4 or radius < 0:
        raise Unsupported("TensorFlow would reject it")
    numbers = (call.attr(name).f for name in ("alpha", "beta", "bias"))
    return local_response_norm(call.build, call[0], 3, (radius, radius), *numbers)


@translates("MaxPool", "MaxPool3D", "AvgPool", "AvgPool3D")
def _pool(call: Call) -> Value:
    kind: Final = "max" if call.node.op.startswith("Max") else "average"
    taps = _spatial(call, "ksize", call[0].rank)
    if call.attr("padding").s == b"EXPLICIT":
        raise Unsupported("pooling with explicit padding has no kernel")
    return pool(
        call.build, kind, call[0], taps, **_window(call, call[0].shape, taps, [1] * len(taps))
    )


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


def _spatial(call: Call, name: str, rank: int) -> list[int]:
    numbers = list(call.attr(name).list.i)
    if len(numbers) != rank or (numbers[0], numbers[-1]) != (1, 1) or min(numbers) < 1:
        raise Unsupported(f"only {name} along the spatial axes have a kernel")
    return numbers[1:-1]


def _window(call: Call, shape: Shape, taps: Sequence[Size], dilations: list[int]) -> dict[str, Any]:
    strides, mode = _spatial(call, "strides", len(shape)), call.attr("padding").s
    window = {"strides": strides, "dilations": dilations}
    if mode == b"SAME":
        return window | {"padding": "same"}
    widths = list(call.attr("explicit_paddings").list.i) if mode == b"EXPLICIT" else []
    widths = widths or [0] * 2 * len(shape)
    if any(widths[:2] + widths[-2:]):
        raise Unsupported("it pads the batch or the channels")
    padding = list(zip(widths[2:-2:2], widths[3:-2:2], strict=True))
    axes = zip(shape[1:-1], taps, strides, dilations, padding, strict=True)
    for size, tap_count, stride, dilation, margin in axes:
        # TensorFlow lets a window overhang by less than two strides, and gives an empty axis.
        require_room(call.build, (tap_count - 1) * dilation + 2, size + sum(margin) + 2 * stride)
    return window | {"padding": padding}
