"""Computes for all of a loop's steps at once what depends on the step, but on no state."""

from collections.abc import Container
from dataclasses import replace

from pengdnn import ir
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.entries import uncast
from pengdnn.ir.ops.reductions import AlongAxis
from pengdnn.jit.size import Size, minimum


class AllSteps:
    def __init__(
        self, build: Builder, counter: Value, count: Size, varying: Container[Value]
    ) -> None:
        """`varying` are the values that depend on the counter."""
        self._build, self._counter, self._count, self._varying = build, counter, count, varying
        self._made = {counter: build.iota(count, counter.dtype)}

    def by_rows(self, value: Value) -> Value:
        """[rows, steps, ...]. In this order, a product has many rows even in a batch of one."""
        return self._swapped(self.by_steps(value))

    def by_steps(self, value: Value) -> Value:
        """[steps, ...]"""
        build = self._build
        if value not in self._varying:
            return build.expand(build.insert_axis(value, 0), (self._count, *value.shape))
        if value not in self._made:
            is_view = isinstance(value.op, ir.ViewOp)
            self._made[value] = self._viewed(value) if is_view else self._computed(value)
        return self._made[value]

    def _viewed(self, value: Value) -> Value:
        op, x = value.op, self.by_steps(value.operands[0])
        if isinstance(op, ir.Transpose):
            return self._build.transpose(x, [0, *(axis + 1 for axis in op.order)])
        if isinstance(op, ir.Slice):
            return self._build.view(replace(op, axis=op.axis + 1), x)
        assert isinstance(op, ir.Reshape | ir.Expand | ir.Assume)
        if value.rank and value.shape[:1] == value.operands[0].shape[:1]:
            shape = value.shape[0], self._count, *value.shape[1:]
            return self._swapped(self._build.view(type(op)(shape), self._swapped(x)))
        return self._build.view(type(op)((self._count, *value.shape)), x)

    def _computed(self, value: Value) -> Value:
        build, op, fixed = self._build, value.op, [x not in self._varying for x in value.operands]
        match value:
            case Value(ir.Gather(axis), (table, ids)) if fixed[0] and uncast(ids) is self._counter:
                order = [axis, *(other for other in range(table.rank) if other != axis)]
                return self._first_steps(build.transpose(table, order))
            case Value(ir.Gather(0), (table, ids)) if fixed[0] and ids.rank:
                return self._swapped(build.make(op, table, self.by_rows(ids)))
            case Value(ir.MatMul(), (a, b)) if fixed[1] and b.rank == 2:
                return self._swapped(build.make(op, self.by_rows(a), b))
            case Value(ir.Map()):
                return self._swapped(build.make(op, *map(self.by_rows, value.operands)))
            case Value(AlongAxis(axis=axis)) if axis and len(value.result_types) == 1:
                moved = replace(op, axis=axis + 1)  # type: ignore[type-var]
                return self._swapped(build.make(moved, *map(self.by_rows, value.operands)))
        raise Unsupported("it reads its sequences in another way than a step at a time")

    def _first_steps(self, x: Value) -> Value:
        length, what = x.shape[0], "a sequence is not as long as the loop"
        if not isinstance(length, int) and not isinstance(self._count, int):
            return self._build.assume(x, (self._count, *x.shape[1:]), what)
        self._build.require(minimum(length, self._count), self._count, what)
        return self._build.slice(x, 0, 0, self._count)

    def _swapped(self, x: Value) -> Value:
        return self._build.transpose(x, [1, 0, *range(2, x.rank)]) if x.rank > 1 else x
