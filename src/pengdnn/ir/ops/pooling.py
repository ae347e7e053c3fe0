from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from pengdnn.ir.builder import Builder
from pengdnn.ir.ops.windows import (
    Padding,
    WindowOp,
    checked_input,
    place_window,
)
from pengdnn.ir.value import Tile, Value
from pengdnn.jit.size import Size
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.windows import AveragePool, MaxPool

Kind: TypeAlias = Literal["max", "average", "average_with_padding"]


@dataclass(frozen=True)
class Pool(WindowOp):
    kind: Kind

    own_operands = 1

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        if self.kind == "max":
            yield MaxPool(*self.common(tile))
        else:
            yield AveragePool(*self.common(tile), self.kind == "average_with_padding")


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
    slides, space = place_window(x.shape[1:-1], window, strides, dilations, padding, round_up)
    return build.make(Pool(slides, space, x.shape[-1], channels_first, kind), x)
