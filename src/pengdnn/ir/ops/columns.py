from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pengdnn.ir.builder import Builder
from pengdnn.ir.value import Axes, Op, Tile, Type, Value
from pengdnn.jit.size import Size, total
from pengdnn.kernels.elementwise.join import Join
from pengdnn.kernels.kernel import Kernel


@dataclass(frozen=True)
class JoinColumns(Op):
    def infer(self, *operands: Value) -> Type:
        shape = operands[0].shape[0], total(part.shape[1] for part in operands)
        return Type(operands[0].dtype, shape)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        assert all(part.strides[0] == part.shape[1] for part in tile.operands)
        yield Join(tile.out, tile.operands)

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [0] * len(value.operands) if axis == 0 else None


def join_columns(build: Builder, parts: Sequence[Value]) -> Value:
    """A concat of row-major inputs, which unlike computed parts cannot be written in place."""
    return build.make(JoinColumns(), *parts)
