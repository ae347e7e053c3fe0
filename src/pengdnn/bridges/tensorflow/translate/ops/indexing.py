"""Ops that read or write at positions: lookups, one-hot codes, totals by id, and diagonals."""

from contextlib import suppress

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.indexing import (
    checked,
    gather_by_coordinates,
    gather_in_batch,
    one_hot,
    positions,
)
from pengdnn.ir.composites.movement import without_axis
from pengdnn.ir.composites.sparse import picked_from_grid, taken
from pengdnn.ir.ops.text import PickStrings
from pengdnn.ir.ops.totals import segment_sum
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("ResourceGather", "Gather", "GatherV2")
def _gather(call: Call) -> Value:
    call.ignore("validate_indices")  # TensorFlow checks ids on the CPU whatever this says.
    build, table, ids = call.build, call[0], call[1]
    shared = call.attr("batch_dims").i if call.node.op == "GatherV2" else 0
    axis = axis_in(call.number(2), table.rank) if call.node.op == "GatherV2" else 0
    if table.dtype is DType.STRING_TABLE:
        if shared or table.rank != 1:
            raise Unsupported("only a vector of stored strings has a kernel")
        return build.make(PickStrings(build.label), table, build.cast(ids, DType.I64))
    if not shared:
        return build.gather(table, ids, axis) if axis else taken(build, table, ids)
    if not 0 < shared <= min(axis, ids.rank):
        raise Unsupported("its batch_dims do not fit its operands")

    # With the axis moved up to the batch axes, the lookup is one of rows.
    between, rest = range(shared, axis), range(axis + 1, table.rank)
    table = build.transpose(table, [*range(shared), axis, *between, *rest])
    found = gather_in_batch(build, table, ids, shared)
    moved = range(ids.rank, ids.rank + len(between))
    order = [*range(shared), *moved, *range(shared, ids.rank), *range(moved.stop, found.rank)]
    return build.transpose(found, order)


@translates("GatherNd", "ResourceGatherNd")
def _gather_by_coordinates(call: Call) -> Value:
    build, table, places = call.build, call[0], call[1]
    depth = places.shape[-1] if places.rank else 0
    if not isinstance(depth, int) or not 0 < depth <= table.rank:
        raise Unsupported("the number of coordinates is unknown, or does not fit the table")
    if picked := picked_from_grid(places):
        grid, inner = picked[0], table.shape[depth:]
        with suppress(Unsupported):
            table = build.assume(table, grid + inner, "it picks from a larger tensor than its mask")
            return build.gather(build.reshape(table, (product(grid), *inner)), picked[1])
    last = places.rank - 1
    columns = [without_axis(build, build.slice(places, last, i, 1), last) for i in range(depth)]
    return gather_by_coordinates(build, table, columns)


@translates("ReverseSequence")
def _reverse_sequences(call: Call) -> Value:
    build, apply, x = call.build, call.build.apply, call[0]
    if (call.attr("batch_dim").i, call.attr("seq_dim").i) != (0, 1) or x.rank < 2:
        raise Unsupported("only a batch of sequences, in that order, has a kernel")
    lengths = build.assume(call[1], x.shape[:1], "the batch sizes differ")
    lengths = build.insert_axis(checked(build, lengths, x.shape[1] + 1), 1)
    steps = positions(build, x.shape[1:2], 1)
    mirrored = apply("sub", apply("sub", lengths, 1), steps)
    sources = apply("select", apply("less", steps, lengths), mirrored, steps)
    return gather_in_batch(build, x, sources, 1)


@translates("OneHot")
def _one_hot(call: Call) -> Value:
    ids, depth = call[0], call.size(1)
    axis = axis_in(call.attr("axis").i, ids.rank + 1)
    return one_hot(call.build, ids, depth, axis, call.scalar(2), call.scalar(3))


@translates("UnsortedSegmentSum")
def _segment_sum(call: Call) -> Value:
    return segment_sum(call.build, call[0], call[1], call.size(2))


@translates("MatrixBandPart")
def _band(call: Call) -> Value:
    apply, x = call.build.apply, call[0]
    offsets = _diagonal_numbers(call.build, x)
    limits = call.number(1), call.number(2)
    for limit, size, side in zip(limits, x.shape[-2:], ("less", "greater"), strict=True):
        if limit > 0 and not (isinstance(size, int) and limit <= size):
            raise Unsupported("the band may be wider than the matrix")
        if limit >= 0:
            x = apply("select", apply(side, offsets, -limit if side == "less" else limit), 0, x)
    return x


@translates("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _set_diagonal(call: Call) -> Value:
    call.ignore("align")  # Of the shorter diagonals in a band.
    build, x = call.build, call[0]
    offsets = _diagonal_numbers(build, x)
    if x.shape[-1] != x.shape[-2] or (len(call.node.inputs) > 2 and call.number(2) != 0):
        raise Unsupported("only a square's main diagonal has a kernel")
    diagonal = build.assume(call[1], x.shape[:-1], "the diagonal's size differs")
    is_on = build.apply("equal", offsets, 0)
    return build.apply("select", is_on, build.insert_axis(diagonal, x.rank - 2), x)


@translates("MatrixDiagV2", "MatrixDiagV3")
def _from_diagonal(call: Call) -> Value:
    call.ignore("align")
    build, diagonal = call.build, call[0]
    size = diagonal.shape[axis_in(-1, diagonal.rank)]
    if call.number(1) != 0 or not {*call.sizes(2), *call.sizes(3)} <= {-1, size}:
        raise Unsupported("only a square's main diagonal has a kernel")
    columns = build.expand(build.insert_axis(diagonal, diagonal.rank), (*diagonal.shape, size))
    is_on = build.apply("equal", _diagonal_numbers(build, columns), 0)
    return build.apply("select", is_on, columns, call.scalar(4))


@translates("MatrixDiagPartV2", "MatrixDiagPartV3")
def _diagonal(call: Call) -> Value:
    call.ignore("align")
    x = call[0]
    if x.rank < 2 or x.shape[-1] != x.shape[-2] or call.number(1) != 0:
        raise Unsupported("only a square's main diagonal has a kernel")
    if not isinstance(size := x.shape[-1], int):
        raise Unsupported("the square's size depends on the request")
    flat = call.build.reshape(x, (*x.shape[:-2], size * size))
    return call.build.slice(flat, flat.rank - 1, 0, size, size + 1)


def _diagonal_numbers(build: Builder, x: Value) -> Value:
    """Column minus row."""
    if x.rank < 2:
        raise Unsupported("its operand is not a matrix")
    columns, rows = (positions(build, (x.shape[-i],), i, DType.I32) for i in (1, 2))
    return build.apply("sub", columns, rows)
