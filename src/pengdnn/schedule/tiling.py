"""Finds the rows of each value, and groups values into stages that one tile passes through.

An *item* is one entry of a batch. A value has a whole number of rows for each item along one of
its axes, so [B, 50, 16], [B * 50, 16] and [heads, B, 50, 8] can all be cut by the same tile of B.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.late import defined_by, needed_by
from pengdnn.ir.value import Axes
from pengdnn.jit.size import Size, exact_quotient, symbol

FIRST_ITEM = symbol("tile.first")
ITEM_COUNT = symbol("tile.count")


@dataclass(frozen=True)
class Tiling:
    axis: int
    items: Size


WHOLE = Tiling(0, 1)
"""One item that holds everything, whatever the value's rank."""


@dataclass(frozen=True)
class Stage:
    """Values that are computed together, a tile of items at a time."""

    items: Size
    values: tuple[Value, ...]


def is_called(value: Value) -> bool:
    """Whether a function of the runtime writes it."""
    return (value.operands[0] if isinstance(value.op, ir.Result) else value).op.IS_CALL


def operand_axes(value: Value, tiling: Tiling) -> Axes | None:
    """None if the value cannot be computed in such tiles."""
    if exact_quotient(value.shape[tiling.axis], tiling.items) is None:
        return None
    return value.op.operand_axes(value, tiling.axis, tiling.items)


class Tilings:
    """For `values` in order. Those that are `given` exist before the first stage."""

    def __init__(self, values: Sequence[Value], given: Container[Value], split: bool) -> None:
        self.results: dict[Value, list[Value]] = {}
        """Of each op that is computed. Those that nothing reads are here too."""
        values = list(self._with_all_results(values, given))
        self.of: dict[Value, Tiling] = {}
        for value in values:
            self.of[value] = self._choose(value) if split and not value.is_static else WHOLE
        self.computed = [v for v in values if v.root is v and v not in given]
        self.stages, self.shared = self._group()

    def _with_all_results(
        self, values: Sequence[Value], given: Container[Value]
    ) -> Iterator[Value]:
        picked = {(v.op, v.operands): v for v in values if isinstance(v.op, ir.Result)}
        for value in values:
            if value in given or value.root is not value:
                yield value
            elif not isinstance(value.op, ir.Result):
                keys = [(ir.Result(i), (value,)) for i in range(1, len(value.result_types))]
                others = (picked.get(key) or ir.Builder().make(key[0], value) for key in keys)
                self.results[value] = [value, *others]
                yield from self.results[value]

    def _choose(self, value: Value) -> Tiling:
        if isinstance(value.op, ir.Input):
            axis = next((a for a, size in enumerate(value.shape) if size != 1), 0)
            axis = axis if value.rank and not isinstance(value.shape[axis], int) else 0
            return Tiling(axis, value.shape[axis]) if value.rank and value.shape[axis] else WHOLE

        if isinstance(value.op, ir.Result):
            return self.of[value.operands[0]]
        if value.op.IS_CALL:
            return WHOLE

        theirs = [self.of[operand] for operand in value.operands]
        inherited = []
        for items in dict.fromkeys(tiling.items for tiling in theirs if tiling != WHOLE):
            for own in (Tiling(axis, items) for axis in range(value.rank)):
                reads = zip(operand_axes(value, own) or [], theirs, strict=False)
                if any((axis, items) == (tiling.axis, tiling.items) for axis, tiling in reads):
                    inherited.append(own)
        if not inherited and not isinstance(value.op, ir.ViewOp):
            fresh = (Tiling(a, n) for a, n in enumerate(value.shape) if not isinstance(n, int))
            inherited = [tiling for tiling in fresh if operand_axes(value, tiling) is not None]
        return min(inherited, key=lambda t: (isinstance(t.items, int), t.axis), default=WHOLE)

    def reads(self, value: Value) -> list[Tiling | None]:
        """How a tile of `value` cuts each operand. None where it needs all of it."""
        tiling = self.of[value]
        if tiling == WHOLE:
            return [WHOLE] * len(value.operands)
        if isinstance(value.op, ir.Result):
            return [tiling]
        axes = operand_axes(value, tiling) or []
        return [None if axis is None else Tiling(axis, tiling.items) for axis in axes]

    def is_aligned(self, operand: Value, read: Tiling | None) -> bool:
        """Whether a tile needs just the part of the operand that the same tile computes."""
        if is_called(operand.root):
            return False
        if read == WHOLE:
            return self.of[operand.root] == WHOLE
        return read == self.of[operand]

    def _group(self) -> tuple[list[Stage], set[Value]]:
        """Each value is computed as late as it can be, to share a tile with what reads it."""
        lead: dict[Value, int] = defaultdict(int)
        readers: dict[Value, set[tuple[int, bool]]] = defaultdict(set)
        measures = {atom: value for value in self.computed if (atom := defined_by(value))}
        for value in reversed(self.computed):
            for measure in map(measures.__getitem__, needed_by(value) if measures else ()):
                lead[measure] = max(lead[measure], lead[value] + 1)
            for operand, read in zip(value.operands, self.reads(value), strict=True):
                is_aligned = self.is_aligned(operand, read) and not value.op.IS_CALL
                is_aligned |= isinstance(value.op, ir.Result)
                lead[operand.root] = max(lead[operand.root], lead[value] + (not is_aligned))
                if not isinstance(value.op, ir.Result):
                    readers[operand.root].add((lead[value], is_aligned))
        for value in self.computed:
            if isinstance(value.op, ir.Result):  # One kernel writes all of an op's results.
                lead[value] = lead[value.operands[0]]
        members: dict[tuple[int, Size, bool], list[Value]] = defaultdict(list)
        for value in sorted(self.computed, key=lambda v: -lead[v]):
            members[lead[value], self.of[value].items, is_called(value)].append(value)
        stages = [Stage(items, tuple(values)) for (_, items, _), values in members.items()]
        shared = (v for v in self.computed if is_called(v) or readers[v] - {(lead[v], True)})
        return stages, set(shared)
