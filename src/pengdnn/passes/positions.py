"""Follows the positions of a batch of sequences from a value back to its operands."""

from typing import NamedTuple

from pengdnn.ir import Value


class Along(NamedTuple):
    batch_axis: int | None
    """None where all sequences are treated alike, and so need not be told apart."""
    axis: int


def operands_along(value: Value, along: Along) -> list[Along | None] | None:
    """Where each operand has the positions, or None for one that has none and is read whole.

    It gives None unless each position of the value needs just that position of those operands.
    """
    if len(value.result_types) > 1:
        return None
    found = []
    for axis in along:
        axes = None if axis is None else value.op.operand_axes(value, axis, value.shape[axis])
        if axis is not None and axes is None:
            return None
        found.append(axes or [None] * len(value.operands))
    result: list[Along | None] = []
    for operand, batch_axis, axis in zip(value.operands, *found, strict=True):
        for own, theirs in zip(along, (batch_axis, axis), strict=True) if axis is not None else ():
            if own is not None and (theirs is None or operand.shape[theirs] != value.shape[own]):
                return None
        if axis is not None and axis == batch_axis:
            return None
        result.append(None if axis is None else Along(batch_axis, axis))
    return result
