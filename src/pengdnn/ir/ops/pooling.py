from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pengdnn.ir.builder import Builder
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import Site
from pengdnn.ir.ops.windows import (
    Padding,
    WindowOp,
    checked_input,
    image_parts,
    image_shape,
    place_window,
)
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.windows import AveragePool, MaxPool

Kind: TypeAlias = Literal["max", "average", "average_with_padding"]


@dataclass(frozen=True)
class Pool(WindowOp):
    kind: Kind

    def kernel(self, site: Site) -> Kernel:
        if self.kind == "max":
            return MaxPool(*self.common(site))
        return AveragePool(*self.common(site), self.kind == "average_with_padding")


def pool(
    build: Builder,
    kind: Kind,
    x: Value,
    window: Sequence[Size],
    *,
    strides: Sequence[Size],
    padding: Padding,
    dilations: Sequence[Size],
    channels_first: bool = False,
    round_up: bool = False,
) -> Value:
    """In f32, whatever the input's type. With `round_up`, the last window may overhang."""
    x = checked_input(build, x, channels_first)
    batch, lengths, channels = image_parts(x.shape, False)
    slides, space = place_window(lengths, window, strides, dilations, padding, round_up)
    shape = image_shape(batch, space, channels, channels_first)
    return build.make(Pool(slides, channels_first, kind), (x,), DType.F32, shape)
