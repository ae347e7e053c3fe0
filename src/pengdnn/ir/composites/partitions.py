"""Splits entries into parts and puts them back, which is how a partitioned table is looked up."""

from collections.abc import Sequence
from itertools import pairwise

from pengdnn import ir
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.entries import selector_of, true_positions, uncast
from pengdnn.ir.composites.indexing import checked
from pengdnn.ir.ops.lists import TruePositions
from pengdnn.ir.ops.pooled import Partitioned
from pengdnn.ir.ops.totals import segment_sum
from pengdnn.jit.dtypes import DType


def positions_by_part(build: Builder, numbers: Value, count: int) -> list[Value]:
    numbers = checked(build, numbers, count)
    return [true_positions(build, build.apply("equal", numbers, part)) for part in range(count)]


def stitched(build: Builder, places: Sequence[Value], parts: Sequence[Value]) -> Value:
    """The entries of `parts` at their `places`, which must be what a partition made of a range."""
    numbers = _part_numbers(places[0])
    if numbers is None:
        raise Unsupported("it does not undo a partition")
    (count,) = numbers.shape
    positions = positions_by_part(build, numbers, len(places))
    everywhere = build.iota(count, places[0].dtype)
    if list(places) != [build.gather(everywhere, each) for each in positions]:
        raise Unsupported("it does not undo a partition")
    if found := _as_one_lookup(build, numbers, positions, parts):
        return found
    what = "a part and its places differ in length"
    parts = [
        build.assume(x, (*p.shape, *x.shape[1:]), what) for x, p in zip(parts, places, strict=True)
    ]
    joined = build.concat(positions, 0)
    sources = segment_sum(build, build.iota(joined.shape[0], DType.I64), joined, count)
    return build.gather(build.concat(parts, 0), sources)


def _part_numbers(places: Value) -> Value | None:
    match isinstance(places.op, ir.Gather) and selector_of(places.operands[1]):
        case Value(TruePositions(), (Value(ir.Map(), (Value(ir.Gather(), (_, numbers)),)),)):
            return numbers if numbers.rank == 1 else None
    return None


def _as_one_lookup(
    build: Builder, numbers: Value, positions: Sequence[Value], parts: Sequence[Value]
) -> Value | None:
    """If ids are dealt to tables by one of TensorFlow's two rules. Both reject the same ids."""
    tables, rows_within = [], set[Value]()
    for part, own in zip(parts, positions, strict=True):
        match part:
            case Value(ir.Gather(0), (table, Value(ir.Gather(0), (rows, picked)))) if (
                picked is own and table.root is table and table.is_static
            ):
                tables.append(table)
                rows_within.add(rows)
            case _:
                return None
    lengths = [n for table in tables if isinstance(n := table.shape[0], int)]
    (least, longer), count = divmod(sum(lengths), len(tables)), len(tables)
    is_even = lengths == [least + (part < longer) for part in range(count)]
    is_alike = all(a.shape[1:] == b.shape[1:] for a, b in pairwise(tables))
    if not (
        is_even and least and is_alike and parts[0].dtype is DType.F32 and len(rows_within) == 1
    ):
        return None

    apply, (rows,), number = build.apply, rows_within, uncast(numbers)
    ids = _dividend(rows)
    if ids is None:
        return None
    later = apply("sub", ids, longer)
    part = apply("maximum", apply("floor_div", ids, least + 1), apply("floor_div", later, least))
    within = apply("floor_mod", ids, least + 1), apply("floor_mod", later, least)
    rules = {
        (apply("floor_mod", ids, count), apply("floor_div", ids, count)): True,
        (part, apply("select", apply("less", part, longer), *within)): False,
    }
    if (number, rows) not in rules:
        return None
    return build.gather(build.make(Partitioned(rules[number, rows]), *tables), ids)


def _dividend(rows: Value) -> Value | None:
    """What would be the ids, by either rule."""
    if isinstance(rows.op, ir.Map) and len(rows.operands) == 3:
        rows = rows.operands[1]
    return rows.operands[0] if isinstance(rows.op, ir.Map) and len(rows.operands) == 1 else None
