"""Ops that compute on a list's entries, and those that turn a list back into rows."""

from pengdnn.bridges.tensorflow.model.body import Tensor
from pengdnn.bridges.tensorflow.prepare.sparse.listed import (
    Listed,
    Positions,
    Result,
    RowNumbers,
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
from pengdnn.bridges.tensorflow.prepare.sparse.structure import Rule, coordinates, picked
from pengdnn.bridges.tensorflow.translate.analysis import SHAPE_KEEPING
from pengdnn.bridges.tensorflow.translate.ops.call import axes_in
from pengdnn.bridges.tensorflow.translate.reasons import Unfollowed
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported

RULES: dict[str, Rule] = {}
follows = registrar(RULES)

# These fail on no input, so it does not matter what stands where the mask is false.
_TOTAL = (
    *(
        "Add",
        "AddV2",
        "Sub",
        "Mul",
        "RealDiv",
        "DivNoNan",
        "Rsqrt",
        "Log1p",
        "Neg",
        "Abs",
        "Square",
        "Sqrt",
        "Maximum",
    ),
    *("Minimum", "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr"),
    *("LogicalNot", "SelectV2", "ZerosLike", "OnesLike", *SHAPE_KEEPING),
)


@follows(*_TOTAL, "Select", "FloorDiv", "FloorMod", "Pow", "Cast")
def _elementwise(step: Step) -> list[Result]:
    node, write = step.node, step.write
    if not any(tensor in step.lists for tensor in node.inputs):
        raise Unfollowed("none of its inputs is sparse")
    if node.op == "Cast" and isinstance(step[0], RowNumbers | Positions | UniquePositions):
        require(step.call.dtype.is_integer, "it makes floats of indices")
        return [step[0]]
    if node.op in ("FloorDiv", "FloorMod", "Pow"):
        require(step.call.number(1) > 0, "its second operand is not positive")
    lists = {i: step.listed(i, Values) for i in range(len(node.inputs)) if step[i] is not None}
    require(len({(v.entries, len(step.inner(v))) for v in lists.values()}) == 1, OTHER_ENTRIES)
    for position in set(range(node.op == "LookupTableFindV2", len(node.inputs))) - set(lists):
        require(
            step.call.shape(position) == (),
            "it mixes a sparse tensor's entries with a dense tensor",
        )
    inputs = [lists[i].dense if i in lists else tensor for i, tensor in enumerate(node.inputs)]
    dense = write.op("SelectV2", *inputs) if node.op == "Select" else write.like(node, inputs)
    return [Values(next(iter(lists.values())).entries, dense)]


@follows("Identity")
def _identity(step: Step) -> list[Result]:
    return [step.listed(0, Listed)]


@follows("Fill")
def _filled(step: Step) -> list[Result]:
    sizes = step.call.sizes(0)
    require(
        sizes and all(isinstance(size, int) for size in sizes[1:]),
        "its entries' shape depends on the request",
    )
    write, entries = step.write, step.write.entries_counted_by(sizes[0])
    shape = write.concat([write.dense_shape(entries.mask), write.sizes(sizes[1:])], 0)
    return [Values(entries, write.op("Fill", shape, step.dense(1)))]


@follows("Sum")
def _sum_within_entries(step: Step) -> list[Result]:
    values, rank = step.listed(0, Values), len(step.call.shape(0))
    axes = [axis - rank for axis in axes_in(step.call.integers(1), rank)]
    require(axes and -rank not in axes, "it sums across entries")
    keeps = step.node.attr("keep_dims").b
    return [Values(values.entries, step.write.op("Sum", values.dense, axes, keep_dims=keeps))]


@follows("Reshape")
def _reshape(step: Step) -> list[Result]:
    source = step.listed(0, Listed)
    require(step.call.sizes(1), "it makes a scalar")
    count, *inner = step.call.sizes(1)
    require(
        count in (-1, step.call.shape(0)[0]) and -1 not in inner,
        "it moves elements between entries",
    )
    if isinstance(source, Positions):
        require(not inner, NOT_SCALARS)
        return [source]
    values = step.listed(0, Values)
    return [
        Values(values.entries, step.write.regrid(values.dense, values.entries.mask, tuple(inner)))
    ]


@follows("GatherV2", "ResourceGather")
def _gather(step: Step) -> list[Result]:
    require(step.node.attr("batch_dims").i == 0, "it has batch_dims")
    require(step.node.op == "ResourceGather" or step.call.number(2) == 0, "it does not pick rows")
    if not isinstance(ids := step[1], Values):
        return [picked(step)]
    inputs = [step.dense(0), _zero_elsewhere(step, ids), *step.node.inputs[2:]]
    return [Values(ids.entries, step.write.like(step.node, inputs))]


@follows("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
def _bag(step: Step) -> list[Result]:
    write = step.write
    if isinstance(ids := step[1], Values):
        require(not step.inner(ids), NOT_SCALARS)
        rows = Values(
            ids.entries, write.op("GatherV2", step.dense(0), _zero_elsewhere(step, ids), 0)
        )
    elif not isinstance(rows := picked(step), Values):  # type: ignore[assignment]
        raise Unsupported("it does not sum values")
    total = _row_sums(step, rows, step.listed(2, RowNumbers))
    entries = rows.entries
    if step.node.op == "SparseSegmentSum" or write.shape(entries.mask)[1:] == (1,):
        return [total]
    ones = Values(entries, write.op("Cast", entries.mask, DstT=write.dtype(total)))
    counts = _row_sums(step, ones, RowNumbers(entries))
    for _ in step.inner(rows):
        counts = write.op("ExpandDims", counts, -1)
    is_mean = step.node.op == "SparseSegmentMean"
    return [write.op("RealDiv", total, counts if is_mean else write.op("Sqrt", counts))]


@follows("SegmentSum")
def _segment_sum(step: Step) -> list[Result]:
    return [_row_sums(step, step.listed(0, Values), step.listed(1, RowNumbers))]


@follows("SparseToDense")
def _scatter(step: Step) -> list[Result]:
    write, where = step.write, coordinates(step)
    require(step.has_shape_of(1, where.grid), OTHER_SHAPE)
    if step[2] is None and where.entries.is_full:
        return [write.regrid(step.dense(2), where.grid)]
    values = step.listed(2, Values)
    require(where.entries is values.entries, OTHER_ENTRIES)
    return [write.masked(where.grid, write.regrid(values.dense, where.grid), step.dense(3))]


def _zero_elsewhere(step: Step, values: Values) -> Tensor:
    entries = values.entries
    return values.dense if entries.is_full else step.write.masked(entries.mask, values.dense, 0)


def _row_sums(step: Step, values: Values, rows: RowNumbers) -> Tensor:
    """Without an entry in every row, the number of rows would depend on the data."""
    require(values.entries is rows.entries, OTHER_ENTRIES)
    if rows.entries.rows:
        return step.write.op("UnsortedSegmentSum", values.dense, *rows.entries.rows)
    require(
        rows.entries.covers_rows, "its number of rows depends on the data, since rows may be empty"
    )
    return step.write.op("Sum", _zero_elsewhere(step, values), 1)
