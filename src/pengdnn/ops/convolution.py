from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.ir.composites.deconvolution import deconvolution
from pengdnn.ir.ops.convolution import convolution
from pengdnn.ir.ops.windows import image_parts, image_shape
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable, Layer
from pengdnn.ops import programs
from pengdnn.ops.arrays import FLOATS, Array, as_dense, as_typed, result_type, run_into, sizes
from pengdnn.ops.post_ops import Chain, PostOp, apply_chain, parse_chain
from pengdnn.ops.windows import (
    Padding,
    PerAxis,
    Placement,
    integer,
    parse_placement,
    per_axis,
    require_room,
    result_shape,
    spatial_axes,
    spread_sizes,
)


class Description(NamedTuple):
    """Everything about a layer that its program depends on."""

    placement: Placement
    channels: int
    groups: int
    functions: tuple[str, ...]
    arrays: tuple[tuple[str, DType, tuple[int, ...]], ...]
    """The weights, and then the operands of post-ops."""
    takes: DType
    gives: DType
    output_padding: tuple[int, ...] | None
    """Only a deconvolution has it."""


class Convolution(Layer):
    """`post_ops(convolve(x, weights) + bias)` over 1 to 3 spatial axes, compiled and packed once.

    Call it as `layer(x, out=None)`. `x` is [batch, *space, C] and the weights [*taps, C / groups,
    outputs], as in TensorFlow. With `channels_first` they are [batch, C, *space] and [outputs,
    C / groups, *taps], as in PyTorch. `x` has `x_dtype`, as has the result by default.

    It keeps its own copy of all that it is given, takes any batch and spatial sizes without
    compiling again, and may be called from several threads at once.
    """

    def __init__(
        self,
        weights: object,
        bias: object = None,
        post_ops: Iterable[PostOp] = (),
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        channels_first: bool = False,
        x_dtype: DTypeLike = np.float32,
        dtype: DTypeLike | None = None,
    ) -> None:
        window = stride, padding, dilation, channels_first
        self._compile(weights, parse_chain(bias, post_ops), window, groups, x_dtype, dtype)

    def _compile(
        self,
        weights: object,
        chain: Chain,
        window: tuple[PerAxis, Padding, PerAxis, bool],
        groups: int,
        x_dtype: DTypeLike,
        dtype: DTypeLike | None,
        output_padding: PerAxis | None = None,
    ) -> None:
        filters, channels_first = as_typed(weights, "weights", FLOATS), window[-1]
        rank, groups = spatial_axes(filters.shape, "weights"), integer(groups, "groups", 1)
        *taps, channels, outputs = filters.T.shape if channels_first else filters.shape
        taps = taps[::-1] if channels_first else taps
        if 0 in taps:
            raise ValueError(f"weights has shape {filters.shape}, which leaves the window empty")
        if outputs % groups:
            whole = "outputs" if output_padding is None else "channels"
            raise ValueError(f"groups is {groups}, which does not divide the {outputs} {whole}")
        at, channels, extra = parse_placement(tuple(taps), *window), channels * groups, None
        if output_padding is not None:
            extra = per_axis(output_padding, "output_padding", rank, least=0)
            channels, outputs = outputs, channels

        self._outputs, operands = outputs, dict(chain.operands)
        if "bias" in operands:
            if operands["bias"].shape != (outputs,):
                raise ValueError(f"bias has shape {operands['bias'].shape}, not ({outputs},)")
            per_channel = image_shape(1, [1] * rank, outputs, at.channels_first)
            operands["bias"] = operands["bias"].reshape(per_channel)
        self._operands = {name: operand.shape for name, operand in operands.items()}
        self._check_operands(image_shape(None, [None] * rank, outputs, at.channels_first))

        arrays = {"weights": filters, **operands}
        takes = result_type(x_dtype, DType.F32, name="x_dtype")
        self._description = Description(
            at,
            channels,
            groups,
            chain.functions,
            tuple((name, DType.of(array.dtype), array.shape) for name, array in arrays.items()),
            takes,
            result_type(dtype, takes),
            extra,
        )
        copies = tuple(np.array(array, order="C") for array in arrays.values())
        self._program = Executable(programs.program(convolution_graph, self._description), copies)
        Layer.__init__(self, self._program)

    def _convert_and_call(self, x: object, out: Array | None = None) -> Array:
        array, at = as_dense(x, "x", (self._description.takes,)), self._description.placement
        rank, channels = len(at.taps), self._description.channels
        if array.ndim != rank + 2 or image_parts(array.shape, at.channels_first)[2] != channels:
            needed = _shown(image_shape(None, [None] * rank, channels, at.channels_first))
            raise ValueError(f"x has shape {array.shape}, but the weights need {needed}")
        shape = self._result_shape(array.shape)
        self._check_operands(shape)
        return run_into(out, shape, self._program, {"x": array}, shape, self._description.gives)

    def _result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return result_shape(shape, self._description.placement, self._outputs)

    def _check_operands(self, result: tuple[int | None, ...]) -> None:
        """A size of None is not known yet."""
        for name, shape in self._operands.items():
            pairs = zip(shape[::-1], result[::-1], strict=False)
            if len(shape) > len(result) or any(b is not None and a not in (1, b) for a, b in pairs):
                raise ValueError(
                    f"{name} has shape {shape}, which does not broadcast to {_shown(result)}"
                )


class Deconvolution(Convolution):
    """The transpose of the `Convolution` that has these weights, strides and padding.

    So the weights are [*taps, outputs / groups, C], or with `channels_first`, [C, outputs / groups,
    *taps], and the padding is cut from the result. `output_padding` lengthens each spatial axis at
    its end. With "same", an axis grows by the stride.
    """

    def __init__(
        self,
        weights: object,
        bias: object = None,
        post_ops: Iterable[PostOp] = (),
        *,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        channels_first: bool = False,
        x_dtype: DTypeLike = np.float32,
        dtype: DTypeLike | None = None,
    ) -> None:
        window, chain = (stride, padding, dilation, channels_first), parse_chain(bias, post_ops)
        self._compile(weights, chain, window, groups, x_dtype, dtype, output_padding)

    def _result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        at, extra = self._description.placement, self._description.output_padding or ()
        batch, lengths, _ = image_parts(shape, at.channels_first)
        space = [size for size in spread_sizes(lengths, at, extra)[0] if isinstance(size, int)]
        if any(length and not size for length, size in zip(lengths, space, strict=True)):
            raise ValueError(f"x has spatial sizes {lengths}, of which the padding leaves nothing")
        return image_shape(batch, space, self._outputs, at.channels_first)


def _shown(shape: tuple[int | None, ...]) -> str:
    return f"({', '.join('any' if size is None else str(size) for size in shape)})"


def convolution_graph(layer: Description) -> Graph:
    build, at = Builder(), layer.placement
    shape = image_shape(
        symbol("batch"), sizes("x", len(at.taps)), layer.channels, at.channels_first
    )
    x = build.input("x", layer.takes, shape)
    weights, *operands = (build.input(*array, is_weight=True) for array in layer.arrays)
    options: dict[str, Any] = {"strides": at.strides, "dilations": at.dilations}
    options |= {"groups": layer.groups, "channels_first": at.channels_first}
    if layer.output_padding is None:
        sums = convolution(build, x, weights, padding=at.padding, **options)
    else:
        lengths = image_parts(x.shape, at.channels_first)[1]
        space, cropped = spread_sizes(lengths, at, layer.output_padding)
        sums = deconvolution(build, x, weights, space, cropped=cropped, **options)
    require_room(build, x, sums, at)
    result = apply_chain(build, sums, layer.functions, iter(operands))
    return build.graph(build.cast(result, layer.gives))
