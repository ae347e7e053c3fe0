"""The steps that models take on sparse tensors. Each picks entries by a gather."""

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.ir.composites.entries import (
    as_int64,
    before_selection,
    column,
    items_of,
    selector_of,
    true_positions,
    uncast,
    whose_first_column,
)
from pengdnn.ir.composites.movement import padded
from pengdnn.ir.composites.ragged import repeated_rows
from pengdnn.ir.ops.grids import GridCoordinates, unravelled
from pengdnn.ir.ops.lists import Distinct, Filling, Scatter
from pengdnn.ir.ops.totals import segment_sum
from pengdnn.ir.ranges import enumerates_grid
from pengdnn.ir.value import Type
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, product
from pengdnn.kernels.view import row_major


def coordinates_where(build: Builder, mask: Value) -> Value:
    positions = true_positions(build, build.reshape(mask, (product(mask.shape),)))
    if mask.rank == 1:
        return build.insert_axis(positions, 1)
    return build.gather(build.make(GridCoordinates(mask.shape)), positions)


def recognised(build: Builder, coordinates: Value, shape: Shape) -> Value:
    """The same, marked as such if they are those of a whole grid."""
    return (
        build.make(GridCoordinates(shape)) if enumerates_grid(coordinates, shape) else coordinates
    )


def picked_from_grid(coordinates: Value) -> tuple[Shape, Value] | None:
    """The grid, and the positions in it."""
    match coordinates:
        case Value(ir.Gather(0), (Value(GridCoordinates(grid)), positions)) if positions.rank == 1:
            return grid, positions
    return None


def reshaped_coordinates(build: Builder, coordinates: Value, old: Shape, new: Shape) -> Value:
    if old == new:
        return coordinates
    if coordinates.op == GridCoordinates(old):
        return build.make(GridCoordinates(new))
    if (picked := picked_from_grid(coordinates)) and picked[0] == old:
        return build.gather(build.make(GridCoordinates(new)), picked[1])
    steps = (
        build.apply("mul", column(build, coordinates, axis), as_int64(build, stride))
        for axis, stride in enumerate(row_major(old))
    )
    return unravelled(build, build.add_all(steps), new)


def taken(build: Builder, table: Value, ids: Value) -> Value:
    """A gather of rows. Where it undoes a `distinct`, the work between is done on every entry."""
    match uncast(ids):
        case Value(ir.Result(1), (Value(Distinct(), (entries,)) as lists,)):
            firsts, (count,) = items_of(build, lists, DType.I64), entries.shape

            def source(x: Value) -> Value | None:
                return x if x is entries else None

            if result := before_selection(build, table, firsts, count, source, may_look_up=True):
                return result
    return repeated_rows(build, table, ids) or build.gather(table, ids)


def distinct(build: Builder, x: Value) -> tuple[Value, Value]:
    """A vector's integers in the order of first appearance, and where each entry is among them."""
    entries = build.cast(x, DType.I64)
    firsts, places = build.results(Distinct(), entries)
    return build.cast(build.gather(entries, items_of(build, firsts, DType.I64)), x.dtype), places


def is_empty(build: Builder, rows: Value, count: Size) -> Value:
    """For each row, whether no entry names it."""
    ones = build.constant(1.0, shape=rows.shape)
    return build.apply("equal", segment_sum(build, ones, rows, count, order="any"), 0.0)


def with_empty_rows_filled(
    build: Builder, coordinates: Value, values: Value, count: Size, default: Value
) -> list[Value]:
    """The coordinates and values with the default in each empty row, and which rows those are."""
    rows = column(build, coordinates, 0)
    positions = items_of(build, build.make(Filling(count, build.label), rows), DType.I64)
    numbers, zero = build.insert_axis(build.iota(count, DType.I64), 1), as_int64(build, 0)
    firsts = padded(build, numbers, 1, 0, coordinates.shape[1] - 1, zero)
    pairs = (coordinates, firsts), (values, build.expand(default, (count,)))
    filled = (build.gather(build.concat(pair, 0), positions) for pair in pairs)
    return [*filled, is_empty(build, rows, count)]


def rows_named_by(build: Builder, rows: Value) -> Size:
    """One more than the last row number."""
    match whose_first_column(rows):
        case Value(ir.Gather(0), (Value(ir.Concat(0)), positions)) if (
            lists := selector_of(positions)
        ) and isinstance(lists.op, Filling):
            return lists.op.rows
    last = build.reshape(build.reduce("max", build.cast(rows, DType.I64), 0), ())
    return build.measure(build.apply("add", build.apply("maximum", last, -1), 1))


def scattered(
    build: Builder, coordinates: Value, values: Value, default: Value, shape: Shape, in_order: bool
) -> Value:
    """With `in_order`, coordinates that do not rise make a misfit."""
    if coordinates.op == GridCoordinates(shape):
        return build.reshape(values, shape)
    if (picked := picked_from_grid(coordinates)) and picked[0] == shape:
        size, lists = product(shape), selector_of(picked[1])

        def source(x: Value) -> Value | None:
            return x if x.shape == (size,) else None

        every = before_selection(build, values, picked[1], size, source)
        if every and lists and lists.operands[0].dtype is DType.BOOL:
            mask, every = (build.reshape(x, shape) for x in (lists.operands[0], every))
            return build.apply("select", mask, every, default)
    op = Scatter(Type(values.dtype, ()), build.label, shape, in_order)
    return build.make(op, coordinates, values, default)
