"""Attention, and any op on just the positions of a sequence that matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pengdnn.ir.ops.elementwise import verify_formula
from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, Divisible, Kernel
from pengdnn.kernels.sequences.attention import Attend, Weighting
from pengdnn.kernels.sequences.prefixes import LENGTH, SEQUENCE, DividedOverPrefixes, OverPrefixes
from pengdnn.kernels.view import View


@dataclass(frozen=True)
class Attention(Op):
    """Of queries, keys and values, each [..., length, depth], and the weighting's operands."""

    IS_APPROXIMATE = True

    weighting: Weighting
    is_causal: bool = False
    """No key after a query's own position counts for it, unless `reach` includes that key."""
    reach_axis: int | None = None
    """A batch axis. One more operand then says, along it, how many of the first keys count."""

    def infer(self, *operands: Value) -> Type:
        queries, _, values, *_ = operands
        return Type(DType.F32, with_size(queries.shape, -1, values.shape[-1]))

    def score_operands(self, operands: tuple[Any, ...]) -> tuple[Any, ...]:
        return operands[3 : len(operands) - (self.reach_axis is not None)]

    def verify(self, value: Value) -> None:
        queries, keys, values, *_ = value.operands
        expect(keys.shape[:-1] == values.shape[:-1], "each key has a value")
        scores = Type(DType.F32, with_size(queries.shape, -1, keys.shape[-2]))
        others = (x.type for x in self.score_operands(value.operands))
        verify_formula(self.weighting.score, [scores, *others])

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        if axis == value.rank - 1:
            return None
        of_keys = axis if axis < value.rank - 2 else None
        reach = [] if self.reach_axis is None else [0 if axis == self.reach_axis else None]
        return [axis, of_keys, of_keys, *[axis] * len(self.score_operands(value.operands)), *reach]

    def multiply_adds(self, value: Value) -> Size:
        queries, keys, *_ = value.operands
        return product(value.shape[:-1]) * keys.shape[-2] * (queries.shape[-1] + value.shape[-1])

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        queries, keys, values, *_ = tile.operands
        words = Attend.workspace_words(tile.target, queries.shape[-1], values.shape[-1])
        rest = self.score_operands(tile.operands), self.weighting, tile.workspace(words)
        yield Attend(tile.out, queries, keys, values, *rest, FIRST_UNIT, LAST_UNIT)


@dataclass(frozen=True)
class Prefix(Op):
    """Another op, on the first positions of each sequence. The rest of the result is never read.

    Its last operand says how many, and the others are the op's own.
    """

    inner: Op
    batch_axis: int
    axis: int

    def infer(self, *operands: Value) -> Type | list[Type]:
        return self.inner.infer(*operands[:-1])

    def verify(self, value: Value) -> None:
        self.inner.verify(self._own(value))
        expect(value.operands[-1].shape == (value.shape[self.batch_axis],), "each row has a length")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        axes = self.inner.operand_axes(self._own(value), axis, items)
        return axes and [*axes, 0] if axis == self.batch_axis else None

    def multiply_adds(self, value: Value) -> Size:
        return self.inner.multiply_adds(self._own(value))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        own, (*operands, lengths) = self._own(tile.value), tile.operands

        def cut(view: View, batch_axis: int | None, axis: int | None) -> View:
            view = view if batch_axis is None else view.slice(batch_axis, SEQUENCE, 1)
            return view if axis is None else view.slice(axis, 0, LENGTH)

        axes = (self.batch_axis, self.axis)
        reads = (self.inner.operand_axes(own, axis, own.shape[axis]) or [] for axis in axes)
        outs, parts = (cut(tile.out, *axes),), tuple(map(cut, operands, *reads))
        for kernel in self.inner.lower(replace(tile, value=own, outs=outs, operands=parts)):
            kind = DividedOverPrefixes if isinstance(kernel, Divisible) else OverPrefixes
            yield kind(tile.out, kernel, lengths, own.shape[self.axis])

    def _own(self, value: Value) -> Value:
        return replace(value, op=self.inner, operands=value.operands[:-1])
