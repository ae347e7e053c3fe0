from dataclasses import dataclass

from pengdnn.ir.builder import Builder
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.value import Op, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, product
from pengdnn.kernels.view import row_major


@dataclass(frozen=True)
class GridCoordinates(Op):
    """Of every element of a shape, in order. A pass spells out the few that are ever read."""

    grid: Shape

    def infer(self, *operands: Value) -> Type:
        return Type(DType.I64, (product(self.grid), len(self.grid)))


def unravelled(build: Builder, positions: Value, grid: Shape) -> Value:
    """The coordinates of positions in a grid."""
    columns, rest = [], build.insert_axis(positions, 1)
    for stride in row_major(grid)[:-1]:
        step = scalar(build, stride, DType.I64)
        columns.append(build.apply("floor_div", rest, step))
        rest = build.apply("sub", rest, build.apply("mul", columns[-1], step))
    return build.concat([*columns, rest], 1)
