"""Recognises index arithmetic."""

from pengdnn import ir
from pengdnn.ir.value import Value
from pengdnn.jit.size import Shape, product
from pengdnn.kernels.formula import Apply, Input


def enumerates_grid(indices: Value, grid: Shape) -> bool:
    """Whether row i of `indices` holds the coordinates of the grid's element i."""
    widening = Input(0), Apply("to_i64", (0,))
    if isinstance(indices.op, ir.Map) and indices.op.formula.terms == widening:
        (indices,) = indices.operands
    if indices.shape != (product(grid), len(grid)):
        return False
    if indices.op == ir.Transpose((1, 0)) and indices.operands[0].op == ir.Concat(0):
        (indices,) = indices.operands
    elif indices.op != ir.Concat(1):
        return False
    return len(indices.operands) == len(grid) and all(
        _counting(column) == (product(grid[:axis]), grid[axis], product(grid[axis + 1 :]))
        or (grid[axis] == 1 and (_counting(column) or (0, 0))[1] == 1)
        for axis, column in enumerate(indices.operands)
    )


def _counting(value: Value) -> Shape | None:
    """(rounds, n, dwell) if it counts to n, `rounds` times over, with each number `dwell` times."""
    if isinstance(value.op, ir.Iota):
        return 1, value.shape[0], 1
    if not isinstance(value.op, ir.Reshape | ir.Expand | ir.Repeat):
        return None
    (source,) = value.operands
    if (pattern := _counting(source)) is None or isinstance(value.op, ir.Reshape):
        return pattern
    rounds, n, dwell = pattern
    for axis in (a for a in range(value.rank) if value.shape[a] != source.shape[a]):
        if product(source.shape[:axis]) == 1:
            rounds *= value.shape[axis] // source.shape[axis]
        elif product(source.shape[axis:]) == 1:
            dwell *= value.shape[axis]
        else:
            return None
    return rounds, n, dwell
