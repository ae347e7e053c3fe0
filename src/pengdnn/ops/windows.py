"""The arguments that place a window, as users write them for convolution and pooling."""

from collections.abc import Sequence
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

from pengdnn.ir import Builder, Value
from pengdnn.ir.ops.windows import (
    MOST_SPATIAL_AXES,
    image_parts,
    image_shape,
    place_window,
)
from pengdnn.jit.size import Shape, if_less, maximum

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = Literal["same", "valid"] | int | Sequence[int | tuple[int, int]]

# Products of a few of these must not overflow 64 bits.
_LARGEST = 2**24


class Placement(NamedTuple):
    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Literal["same"] | tuple[tuple[int, int], ...]
    channels_first: bool
    round_up: bool


def spatial_axes(shape: tuple[int, ...], name: str) -> int:
    if not 1 <= len(shape) - 2 <= MOST_SPATIAL_AXES:
        raise ValueError(f"{name} has shape {shape}, but needs 3 to {2 + MOST_SPATIAL_AXES} axes")
    return len(shape) - 2


def parse_placement(
    taps: tuple[int, ...],
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    channels_first: bool,
    round_up: bool = False,
) -> Placement:
    rank = len(taps)
    steps = per_axis(stride, "stride", rank), per_axis(dilation, "dilation", rank)
    return Placement(taps, *steps, _padding(padding, rank), bool(channels_first), bool(round_up))


def per_axis(given: PerAxis, name: str, rank: int, least: int = 1) -> tuple[int, ...]:
    return tuple([integer(each, name, least) for each in _spread(given, name, rank)])


def integer(given: object, name: str, least: int) -> int:
    if isinstance(given, bool) or not isinstance(given, int | Integral):
        raise TypeError(f"{name} takes integers, not {type(given).__name__}")
    if not least <= int(given) <= _LARGEST:
        raise ValueError(f"{name} must be between {least} and {_LARGEST}, not {given}")
    return int(given)


def result_shape(shape: tuple[int, ...], at: Placement, channels: int) -> tuple[int, ...]:
    batch, lengths, _ = image_parts(shape, at.channels_first)
    _, sizes = place_window(lengths, at.taps, at.strides, at.dilations, at.padding, at.round_up)
    space = [size for size in sizes if isinstance(size, int)]
    if any(length and not size for length, size in zip(lengths, space, strict=True)):
        raise ValueError(
            f"x has spatial sizes {lengths}, which with their padding are too small "
            f"for a window of {at.taps} with dilation {at.dilations}"
        )
    return image_shape(batch, space, channels, at.channels_first)


def spread_sizes(lengths: Shape, at: Placement, extra: Sequence[int]) -> tuple[Shape, Shape]:
    """A deconvolution's spatial sizes, and the outputs that are left out before them."""
    sizes, cropped = [], []
    for axis, (length, stride) in enumerate(zip(lengths, at.strides, strict=True)):
        overlap = (at.taps[axis] - 1) * at.dilations[axis] + 1 - stride
        before = max(overlap, 0) // 2 if at.padding == "same" else at.padding[axis][0]
        after = overlap - before if at.padding == "same" else at.padding[axis][1]
        sizes.append(maximum(length * stride + overlap - before - after + extra[axis], 0))
        cropped.append(before)
    return tuple(sizes), tuple(cropped)


def require_room(build: Builder, x: Value, result: Value, at: Placement) -> None:
    """Makes the program refuse the images that `result_shape` does, as repeated calls skip that."""
    spaces = (image_parts(each.shape, at.channels_first)[1] for each in (x, result))
    for length, size in zip(*spaces, strict=True):
        build.require(if_less(size, 1, length, 0), 0, "x is smaller than the window")


def _padding(given: Padding, rank: int) -> Literal["same"] | tuple[tuple[int, int], ...]:
    if isinstance(given, str):
        if given not in ("same", "valid"):
            raise ValueError(f"padding must be 'same', 'valid' or sizes, not {given!r}")
        return "same" if given == "same" else ((0, 0),) * rank
    sides = (_spread(each, "an axis's padding", 2) for each in _spread(given, "padding", rank))
    return tuple([(integer(a, "padding", 0), integer(b, "padding", 0)) for a, b in sides])


def _spread(given: object, name: str, count: int) -> Sequence[object]:
    if not isinstance(given, tuple | list):
        return (given,) * count
    if len(given) != count:
        raise ValueError(f"{name} must be one number or {count} of them, not {given}")
    return given
