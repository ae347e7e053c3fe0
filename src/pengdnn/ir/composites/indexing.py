"""Ops on positions: one-hot codes, checks, and lookups by several coordinates."""

from collections.abc import Sequence

from pengdnn.ir.builder import Builder
from pengdnn.ir.ops.lookups import Gather
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.ops.places import Pick
from pengdnn.ir.ops.sources import Iota
from pengdnn.ir.value import Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Shape, Size, product


def positions(build: Builder, shape: Shape, rank: int, dtype: DType = DType.I64) -> Value:
    """0, 1, 2, ... in `shape`, followed by axes of size 1 up to `rank`."""
    numbers = build.iota(product(shape), dtype)
    return build.reshape(numbers, shape + (1,) * (rank - len(shape)))


def one_hot(build: Builder, ids: Value, depth: Size, axis: int, on: Value, off: Value) -> Value:
    """Along a new axis. An id that is out of range gives `off` throughout."""
    classes = positions(build, (depth,), ids.rank + 1 - axis, ids.dtype)
    is_hot = build.apply("equal", build.insert_axis(ids, axis), classes)
    return build.apply("select", is_hot, on, off)


def checked(build: Builder, ids: Value, limit: Size) -> Value:
    """The same ids. The lookup rejects one that is out of range."""
    return build.gather(build.iota(limit, DType.I64), ids)


def unless(build: Builder, x: Value, condition: Value, what: str) -> Value:
    """Gives the floats `x`, but ends the run with a misfit fault if the condition ever holds."""
    lookup = Gather(0, f"{build.label}: {what}", FaultKind.MISFIT)
    zeros = build.make(lookup, build.constant(-0.0, shape=(1,)), build.cast(condition, DType.I32))
    return build.apply("add", x, zeros)


def gather_by_coordinates(
    build: Builder, table: Value, coordinates: Sequence[Value], axis: int = 0
) -> Value:
    """Along neighbouring axes, from `axis` on. The coordinates broadcast against each other."""
    rows, *others = coordinates
    is_every_row = isinstance(rows.op, Iota) and axis == 0 and rows.shape == table.shape[:1]
    if is_every_row and [ids.shape for ids in others] == [rows.shape]:
        return gather_in_batch(build, table, others[0], 1)
    if others:
        rows = checked(build, rows, table.shape[axis])
    return _gather_within(build, table, rows, others, axis, axis + 1)


def gather_in_batch(build: Builder, table: Value, ids: Value, shared: int) -> Value:
    """Each entry of the first `shared` axes, which both have, is a table with its own ids."""
    ids = build.assume(ids, table.shape[:shared] + ids.shape[shared:], "the batch sizes differ")
    if shared == 1 and product(ids.shape[1:]) == 1:
        picked = build.make(Pick(0, 1, build.label), table, build.reshape(ids, ids.shape[:1]))
        return build.reshape(picked, ids.shape + table.shape[2:])
    return _gather_within(
        build, table, positions(build, table.shape[:shared], ids.rank), [ids], 0, shared
    )


def _gather_within(
    build: Builder, table: Value, rows: Value, inner: Sequence[Value], start: int, stop: int
) -> Value:
    """`rows` counts along the axes from `start` to `stop`, and `inner` along those that follow."""
    for ids, size in zip(inner, table.shape[stop:], strict=False):
        first = build.apply("mul", rows, scalar(build, size, DType.I64))
        rows = build.apply("add", first, checked(build, ids, size))
    stop += len(inner)
    merged = *table.shape[:start], product(table.shape[start:stop]), *table.shape[stop:]
    return build.gather(build.reshape(table, merged), rows, start)
