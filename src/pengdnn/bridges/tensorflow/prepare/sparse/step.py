"""What a rule sees of its node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from pengdnn.bridges.tensorflow.model.body import Node, Tensor
from pengdnn.bridges.tensorflow.prepare.sparse.grids import GridWriter
from pengdnn.bridges.tensorflow.prepare.sparse.listed import Listed, Values
from pengdnn.bridges.tensorflow.translate.ops import Call
from pengdnn.bridges.tensorflow.translate.reasons import Unfollowed
from pengdnn.ir import Unsupported
from pengdnn.jit.size import Shape

OTHER_ENTRIES = "its inputs are not known to list the same entries"
OTHER_SHAPE = "its dense shape is not known to be that of the grid that its indices come from"
NOT_SCALARS = "its entries are not scalars"

L = TypeVar("L", bound=Listed)


@dataclass
class Step:
    node: Node
    write: GridWriter
    lists: Mapping[Tensor, Listed]
    call: Call

    def __getitem__(self, position: int) -> Listed | None:
        return self.lists.get(self.node.inputs[position])

    def listed(self, position: int, kind: type[L]) -> L:
        operand = self[position]
        if operand is None:
            raise Unfollowed(f"its input {position} is not known to list a grid's entries")
        if not isinstance(operand, kind):
            raise Unsupported(f"its input {position} lists something else than it usually does")
        return operand

    def dense(self, position: int) -> Tensor:
        require(self[position] is None, f"its input {position} is sparse")
        return self.node.inputs[position]

    def inner(self, values: Values) -> Shape:
        """The shape of one entry."""
        return self.write.shape(values.dense)[len(self.write.shape(values.entries.mask)) :]

    def has_shape_of(self, position: int, grid: Tensor) -> bool:
        return tuple(self.call.sizes(position)) == self.write.shape(grid)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)
