"""Elementwise work on operands that are contiguous along another axis than the result.

They are read in squares along their own axis and transposed in registers, not lane by lane.
"""

from collections.abc import Sequence
from functools import partial

from pengdnn.jit.code import Code, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, minimum
from pengdnn.jit.vector import Vec, transpose
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.loops import Spot, indices, strips
from pengdnn.kernels.view import View
from pengdnn.targets import Target


def turning_axis(
    out: View, operands: Sequence[View], formula: Formula, target: Target
) -> int | None:
    """The axis to pair with the last in squares, if that helps. The views are collapsed."""
    if formula.instructions > target.tuning.longest_transposed_formula or out.strides[-1] != 1:
        return None
    axes = reversed(range(out.rank - 1))
    return next((a for a in axes if any(_is_turned(view, a) for view in operands)), None)


def emit_turned(
    code: Code, out: View, operands: Sequence[View], formula: Formula, axis: int
) -> None:
    order = [*(a for a in range(out.rank - 1) if a != axis), axis, out.rank - 1]
    out, *operands = (view.transpose(order) for view in (out, *operands))
    height, width = out.shape[-2:]
    band_width = code.target.tuning.transpose_band
    whole = code.let(width // code.target.lanes * code.target.lanes)
    for index in indices(code, out.shape[:-2]):
        square = partial(_square, code, out.at(index), [v.at(index) for v in operands], formula)
        for band in code.loop(0, whole, band_width):
            for ((row, rows),) in strips(code, height):
                for column in code.loop(band, minimum(band + band_width, whole), code.target.lanes):
                    square((row, column), rows, code.target.lanes)
        for _ in code.when(less(whole, width)):
            for ((row, rows),) in strips(code, height):
                square((row, whole), rows, code.let(width - whole))


def _is_turned(view: View, axis: int) -> bool:
    is_across = view.strides[axis] == 1 and view.strides[-1] not in (0, 1)
    return is_across and view.dtype is not DType.BOOL


def _square(
    code: Code,
    out: View,
    operands: list[View],
    formula: Formula,
    corner: Shape,
    rows: Size,
    columns: Size,
) -> None:
    (row, column), lanes = corner, range(code.target.lanes)
    # Lanes past the last column read that column again, and are never stored.
    sources = [column + (j and minimum(j, columns - 1)) for j in lanes]
    turned = {
        number: transpose([Spot(code, (row, j), 0, rows).load(view) for j in sources])
        for number, view in enumerate(operands)
        if _is_turned(view, 0)
    }

    def load(i: int, spot: Spot, number: int) -> Vec:
        return turned[number][i] if number in turned else spot.load(operands[number])

    for i in lanes:
        for _ in code.when(less(i, rows)):
            spot = Spot(code, (row + i, column), 1, columns)
            spot.store(out, *formula.evaluate(code, [partial(load, i, spot)]))
