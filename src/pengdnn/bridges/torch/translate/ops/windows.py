"""The ops on images."""

from collections.abc import Sequence
from typing import Any, Final

from pengdnn.bridges.torch.translate.ops.call import Call, Translator, whole_number
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.deconvolution import deconvolution
from pengdnn.ir.composites.movement import shuffled
from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.pooling import Kind, pool
from pengdnn.ir.ops.resampling import resample
from pengdnn.jit.size import Shape, Size, exact_quotient

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("convolution")
def _convolution(
    call: Call,
    x: Value,
    weights: Value,
    bias: Value | None,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    transposed: bool,
    output_padding: object,
    groups: Size,
) -> Value:
    build, axes = call.build, x.rank - 2
    margins = _each(padding, axes)
    options: dict[str, Any] = {"strides": _each(stride, axes), "dilations": _each(dilation, axes)}
    options |= {"groups": groups, "channels_first": True}
    if transposed:
        y = deconvolution(build, x, weights, call.shape[2:], cropped=margins, **options)
    else:
        y = convolution(build, x, weights, padding=[(size, size) for size in margins], **options)
    return call.apply("add", y, build.reshape(bias, (*bias.shape, *[1] * axes))) if bias else y


@translates("pengdnn.resample")
def _resample(call: Call, x: Value, size: object, is_linear: bool, by_corners: bool) -> Value:
    alignment: Final = "corners" if by_corners else "centres" if is_linear else "starts"
    return resample(
        call.build, x, call.shape[2:], is_linear=is_linear, alignment=alignment, channels_first=True
    )


@translates("channel_shuffle")
def _shuffle(call: Call, x: Value, groups: Size) -> Value:
    return shuffled(call.build, x, 1, whole_number(groups))


@translates("max_pool2d_with_indices", "max_pool3d_with_indices")
def _max_pool(
    call: Call,
    x: Value,
    window: Sequence[Size],
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (0,),
    dilation: Sequence[Size] = (1,),
    ceil_mode: bool = False,
) -> Value:
    """It gives the values but not their positions."""
    return _pooled(call, "max", x, window, stride, padding, dilation, ceil_mode)


@translates("avg_pool2d", "avg_pool3d")
def _average_pool(
    call: Call,
    x: Value,
    window: Sequence[Size],
    stride: Sequence[Size] = (),
    padding: Sequence[Size] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Value:
    kind: Kind = "average_with_padding" if count_include_pad else "average"
    return _pooled(call, kind, x, window, stride, padding, (1,), ceil_mode)


@translates("_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "adaptive_max_pool2d")
def _adaptive_pool(call: Call, x: Value, cells: Sequence[Size]) -> Value:
    quotients = map(exact_quotient, x.shape[-len(cells) :], cells)
    window = [size for size in quotients if size]
    if len(window) < len(cells):
        raise Unsupported("its windows differ in size")
    return _pooled(call, "max" if "max" in call.op else "average", x, window, (), (0,), (1,), False)


def _pooled(
    call: Call,
    kind: Kind,
    x: Value,
    window: Sequence[Size],
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    round_up: bool,
) -> Value:
    build, axes = call.build, 3 if "3d" in call.op else 2
    y = pool(
        build,
        kind,
        x if x.rank == axes + 2 else build.insert_axis(x, 0),
        _each(window, axes),
        strides=_each(stride or window, axes),
        padding=[(size, size) for size in _each(padding, axes)],
        dilations=_each(dilation, axes),
        channels_first=True,
        round_up=round_up,
    )
    return y if y.rank == x.rank else build.reshape(y, y.shape[1:])


def _each(setting: Sequence[Size], axes: int) -> Shape:
    """One size may stand for all axes."""
    return tuple(setting) * (axes if len(setting) == 1 else 1)
