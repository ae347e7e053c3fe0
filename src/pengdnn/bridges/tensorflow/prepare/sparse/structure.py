"""Ops that make lists, or change which entries they have."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import tensorflow as tf

from pengdnn import ir
from pengdnn.bridges.tensorflow.model.body import Tensor
from pengdnn.bridges.tensorflow.prepare.sparse.listed import (
    Coordinates,
    Entries,
    Listed,
    Positions,
    Result,
    RowNumbers,
    Scattered,
    UniquePositions,
    Values,
)
from pengdnn.bridges.tensorflow.prepare.sparse.step import (
    NOT_SCALARS,
    OTHER_ENTRIES,
    OTHER_SHAPE,
    Step,
    require,
)
from pengdnn.bridges.tensorflow.translate.ops.slices import strided_index
from pengdnn.bridges.tensorflow.translate.reasons import Unfollowed
from pengdnn.bridges.translation import registrar
from pengdnn.ir.ranges import enumerates_grid
from pengdnn.jit.size import Size, product

Rule = Callable[[Step], Sequence[Result]]
RULES: dict[str, Rule] = {}
follows = registrar(RULES)

_MOST_PARTS = 8  # Each id is looked up in every part, so more parts cost more than fusing saves.


@follows("Where")
def _where(step: Step) -> list[Result]:
    if step[0] is not None:
        kept = step.listed(0, Values)
        require(
            not step.inner(kept) and step.write.dtype(kept.dense) == tf.bool,
            "its condition is not one bool for each entry",
        )
        return [Positions(_narrowed(step, kept.entries, kept.dense), kept.entries)]
    mask = step.dense(0)
    require(
        step.write.dtype(mask) == tf.bool and step.write.shape(mask),
        "its condition is not an array of bools",
    )
    is_vector = len(step.write.shape(mask)) == 1
    entries = step.write.derived(None, Entries(mask))
    return [Positions(entries, None) if is_vector else Coordinates(entries, mask)]


@follows("ParseExample", "ParseExampleV2")
def _parse_example(step: Step) -> list[Result]:
    """Its sparse outputs are ordered, and as wide as the longest row."""
    count, write = len(step.node.attr("sparse_types").list.type), step.write
    outputs = [Tensor(step.node.name, port) for port in range(3 * count)]
    results: list[Result] = [None] * len(outputs)
    for feature in range(count if len(step.call.shape(0)) == 1 else 0):
        indices, values, shape = outputs[feature::count]
        blank = b"" if write.dtype(values) == tf.string else 0
        mask, dense = (
            write.op("SparseToDense", indices, shape, *fill, validate_indices=False, rank=2)
            for fill in ((True, False), (values, blank))
        )
        write.analysis.scope.sound.add(dense)
        write.analysis.shapes[dense] = write.shape(mask)
        entries = Entries(mask)
        results[feature::count] = (
            Coordinates(entries, mask),
            Values(entries, dense),
            write.exactly(shape, write.dense_shape(mask)),
        )
    return results


@follows("GatherNd")
def _gather_nd(step: Step) -> list[Result]:
    write, where, x = step.write, step.listed(1, Coordinates), step.dense(0)
    require(
        len(write.shape(x)) == len(write.shape(where.grid)), "it picks slices, and not elements"
    )
    return [Values(where.entries, write.regrid(write.cut_to(x, where.grid), where.entries.mask))]


@follows("SparseReshape")
def _sparse_reshape(step: Step) -> list[Result]:
    write = step.write
    old, new = step.call.sizes(1), step.call.sizes(2)
    is_same = len(old) == len(new) and new.count(-1) < 2 and all(map(_fits, old, new))
    if is_same and not _lists_whole_grid(step):
        return list(step.node.inputs[:2])
    where = coordinates(step)
    require(step.has_shape_of(1, where.grid), OTHER_SHAPE)
    grid = write.op("Reshape", where.grid, step.dense(2))
    require(
        product(write.shape(grid)) == product(write.shape(where.grid)),
        "its new shape is not known to have as many elements",
    )
    return [Coordinates(where.entries, grid), write.dense_shape(grid)]


@follows("SparseFillEmptyRows")
def _fill_empty_rows(step: Step) -> list[Result]:
    write, where, values = step.write, step[0], step[1]
    if not (isinstance(where, Coordinates) and isinstance(values, Values)) or (
        where.entries is not values.entries
    ):
        return _fill_unordered_rows(step)
    require(step.has_shape_of(2, where.grid), OTHER_SHAPE)
    require(
        len(write.shape(where.grid)) == 2 and not step.inner(values),
        "it is not a matrix of scalars",
    )
    mask, default = where.grid, step.dense(3)
    dense = write.op("SelectV2", mask, write.regrid(values.dense, mask), default)
    empty = write.op("LogicalNot", write.op("Any", mask, 1, keep_dims=True))
    if write.shape(mask)[1] == 1:
        entries = Entries(write.op("Fill", write.dense_shape(mask), True), True, True)
    else:  # A column of its own, since the rows may turn out to have no width at all.
        entries = Entries(write.concat([mask, empty], 1), covers_rows=True)
        dense = write.concat([dense, write.op("Fill", write.dense_shape(empty), default)], 1)
    entries = write.derived(where.entries, entries)
    flags = write.op("Reshape", empty, [-1])
    return [Coordinates(entries, entries.mask), Values(entries, dense), flags]


def _fill_unordered_rows(step: Step) -> list[Result]:
    """For coordinates from anywhere. Each row gets a spare entry, which counts if it is alone."""
    write, (where, values) = step.write, _flat_lists(step)
    require(
        len(step.call.sizes(2)) == 2 and step.inner(where) == (2,) and not step.inner(values),
        "it is not a matrix of scalars",
    )
    mask, count = where.entries.mask, write.op("GatherV2", write.origin(step.dense(2)), 0, 0)
    numbers = write.op("Range", 0, count, 1)
    first = write.op("Reshape", write.op("Slice", where.dense, [0, 0], [-1, 1]), [-1])
    # A sum would skip a negative row, which the op rejects, so it becomes one past the last.
    rows = write.masked(mask, write.op("SelectV2", write.op("Less", first, 0), count, first), -1)
    ones = write.op("Cast", mask, DstT=tf.int32.as_datatype_enum)
    empty = write.op("Equal", write.op("UnsortedSegmentSum", ones, rows, count), 0)
    spares = write.op("Fill", write.dense_shape(empty), step.dense(3))
    rows = write.concat([rows, write.masked(empty, numbers, -1)], 0)
    entries = Entries(write.concat([mask, empty], 0), rows=(rows, count))
    entries = write.derived(where.entries, entries)
    dense = write.concat([values.dense, spares], 0)
    return [Scattered(entries), Values(entries, dense), empty]


def _flat_lists(step: Step) -> tuple[Values, Values]:
    """A sparse tensor's indices and values, either both pruned alike, or as the host has them."""
    where, values = step[0], step[1]
    if isinstance(where, Values) and isinstance(values, Values) and where.entries is values.entries:
        require(
            len(step.write.shape(where.entries.mask)) == 1 and not where.entries.rows,
            "its indices are computed from another sparse tensor",
        )
        return where, values
    write, (indices, numbers) = step.write, step.node.inputs[:2]
    length = write.op("Slice", write.dense_shape(indices), [0], [1])
    entries = write.whole(length)
    return Values(entries, indices), Values(entries, write.op("Reshape", numbers, length))


@follows("StridedSlice")
def _first_coordinate(step: Step) -> list[Result]:
    where = step.listed(0, Listed)
    require(
        strided_index(step.call) == (slice(None, None, 1), 0),
        "it takes another part of the indices than the rows",
    )
    if isinstance(where, Coordinates):
        require(
            step.write.shape(where.grid) == step.write.shape(where.entries.mask),
            "its indices were reshaped",
        )
    else:
        require(isinstance(where, Scattered), "it does not slice indices")
    return [RowNumbers(where.entries)]


@follows("Unique")
def _unique(step: Step) -> list[Result]:
    values = step.listed(0, Values) if step[0] else _ids_to_look_up_once(step)
    require(
        not step.inner(values) and tf.as_dtype(step.write.dtype(values.dense)).is_integer,
        "its entries are not single integers",
    )
    unique = Entries(values.entries.mask)
    return [Values(unique, values.dense), UniquePositions(values.entries, unique)]


def _ids_to_look_up_once(step: Step) -> Values:
    """A plain vector, if a gather goes on to put the results back in its order."""
    write, ids, places = step.write, step.dense(0), Tensor(step.node.name, 1)
    readers = {node.op for node in write.analysis.scope.served() if places in node.inputs}
    require(
        readers == {"GatherV2"} and len(write.shape(ids)) == 1,
        "it does more than spare repeated lookups",
    )
    return Values(write.vector(ids), ids)


@follows("Range")
def _own_positions(step: Step) -> list[Result]:
    require(
        (step.call.number(0), step.call.number(2)) == (0, 1), "it does not count from 0 in ones"
    )
    (count,) = step.call.sizes(1)
    entries = step.write.entries_counted_by(count)
    return [Positions(entries, entries)]


@follows("DynamicPartition")
def _partition(step: Step) -> list[Result]:
    write = step.write
    data, parts = (step.listed(0, Listed), step.listed(1, Values)) if step[1] else _vectors(step)
    require(data.entries is parts.entries and isinstance(data, Values | Positions), OTHER_ENTRIES)
    require(not step.inner(parts), NOT_SCALARS)
    # The lookup changes nothing, but rejects a number that is out of range, as the op does.
    numbers = write.op("Range", 0, len(step.node.ports), 1)
    part = write.op("GatherV2", numbers, write.masked(parts.entries.mask, parts.dense, 0), 0)
    subsets = [
        _narrowed(step, parts.entries, write.op("Equal", part, i))
        for i in range(len(step.node.ports))
    ]
    write.partitions[tuple(subsets)] = parts.entries
    return [replace(data, entries=subset) for subset in subsets]


def _vectors(step: Step) -> tuple[Listed, Values]:
    """The plain operands of a lookup in a partitioned table, as lists that leave nothing out."""
    write, (data, parts) = step.write, step.node.inputs
    require(
        len(write.shape(parts)) == 1 and write.shape(data)[:1] == write.shape(parts),
        "it does not split a vector's elements or a tensor's rows",
    )
    require(len(step.node.ports) <= _MOST_PARTS, f"it has over {_MOST_PARTS} parts")
    entries = write.vector(parts)
    is_count = isinstance(step.call[0].op, ir.Iota)
    listed = Positions(entries, entries) if is_count else Values(entries, data)
    return listed, Values(entries, parts)


@follows("DynamicStitch", "ParallelDynamicStitch")
def _stitch(step: Step) -> list[Result]:
    count = len(step.node.inputs) // 2
    places = [step.listed(i, Positions) for i in range(count)]
    parts = [step.listed(count + i, Values) for i in range(count)]
    whole = step.write.partitions.get(tuple(part.entries for part in parts))
    require(
        whole and places == [Positions(part.entries, whole) for part in parts],
        "it does not undo a partition",
    )
    assert whole
    dense = parts[0].dense
    for part in parts[1:]:
        dense = step.write.masked(part.entries.mask, part.dense, dense)
    return [step.write.plain_or_listed(Values(whole, dense))]


def picked(step: Step) -> Listed | Tensor:
    """A gather of entries by their positions."""
    write, source, places = step.write, step[0], step[1]
    if isinstance(places, UniquePositions):
        unique = step.listed(0, Values)
        require(unique.entries is places.unique, OTHER_ENTRIES)
        return write.plain_or_listed(Values(places.entries, unique.dense))

    places = step.listed(1, Positions)
    require(len(step.call.shape(1)) == 1, "its positions are not a vector")
    entries, mask = places.entries, places.entries.mask
    if not places.within and not (source and source.entries.is_full):
        return Values(entries, write.cut_to(step.node.inputs[0], mask))  # The host's own list.
    require(source and (source.entries is places.within or not places.within), OTHER_ENTRIES)
    if isinstance(source, Coordinates):
        return Coordinates(entries, write.regrid(mask, source.grid))
    values = step.listed(0, Values)
    return Values(entries, write.regrid(values.dense, mask, step.inner(values)))


def _fits(size: Size, wanted: Size) -> bool:
    return wanted in (size, -1)


def _narrowed(step: Step, entries: Entries, keep: Tensor) -> Entries:
    mask = keep if entries.is_full else step.write.op("LogicalAnd", entries.mask, keep)
    return step.write.derived(entries, Entries(mask))


def coordinates(step: Step) -> Coordinates:
    """The first input, if it is being followed or lists every element."""
    if step[0] is not None:
        return step.listed(0, Coordinates)
    if not _lists_whole_grid(step):
        raise Unfollowed("its indices may be in any order, or repeat")
    entries = step.write.whole(step.dense(1))
    return Coordinates(entries, entries.mask)


def _lists_whole_grid(step: Step) -> bool:
    """Whether indices name every element, as those of a bucketized column do."""
    return step[0] is None and enumerates_grid(step.call[0], tuple(step.call.sizes(1)))
