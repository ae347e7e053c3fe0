"""Ops on sparse tensors, and others whose results' lengths depend on the data."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, even_share, valid
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites import sparse
from pengdnn.ir.composites.entries import coordinates_of, items_of, longest_of
from pengdnn.ir.composites.partitions import positions_by_part, stitched
from pengdnn.ir.ops.numbers import listed
from pengdnn.ir.ops.totals import segment_sum
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, product
from pengdnn.kernels.lookups.bag import Mode

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_MODES: dict[str, Mode] = {"Sum": "sum", "Mean": "mean", "SqrtN": "sqrtn"}
_SEGMENTS = {f"Segment{name}": _MODES[name] for name in ("Sum", "Mean")}
_SPARSE_SEGMENTS = {
    f"SparseSegment{name}{ending}": mode
    for name, mode in _MODES.items()
    for ending in ("", "WithNumSegments")
}


def sparse_tensor(build: Builder, lists: Value, dtype: DType) -> list[Value]:
    """Its indices, values and dense shape."""
    shape = listed(build, (lists.shape[0], longest_of(build, lists)), DType.I64)
    return [coordinates_of(build, lists), items_of(build, lists, dtype), shape]


def indices_in(call: Call, position: int, shape: Shape) -> Value:
    indices = call[position]
    if indices.rank != 2:
        raise Unsupported("its indices are not a matrix")
    what = "its indices and its shape differ in rank"
    indices = call.build.assume(indices, (indices.shape[0], len(shape)), what)
    return sparse.recognised(call.build, call.build.cast(indices, DType.I64), shape)


def values_for(call: Call, position: int, indices: Value) -> Value:
    return call.build.assume(call[position], indices.shape[:1], "indices and values differ")


@translates("Where")
def _where(call: Call) -> Value:
    build, x = call.build, call[0]
    if not x.rank:
        raise Unsupported("its condition is a scalar")
    return sparse.coordinates_where(
        build, x if x.dtype is DType.BOOL else build.apply("not_equal", x, 0)
    )


@translates("SparseReshape")
def _reshape(call: Call) -> list[Value]:
    build, old, new = call.build, valid(call.sizes(1)), call.sizes(2)
    if new.count(-1) == 1:
        at = new.index(-1)
        new[at] = even_share(product(old), product(new[:at] + new[at + 1 :]))
    build.require(product(valid(new)), product(old), "a reshape changes the element count")
    if not old or not new:
        raise Unsupported("it reshapes a scalar, or makes one")
    indices = sparse.reshaped_coordinates(build, indices_in(call, 0, old), old, tuple(new))
    return [indices, listed(build, tuple(new), DType.I64)]


@translates("SparseFillEmptyRows")
def _fill_empty_rows(call: Call) -> list[Value]:
    if not (shape := valid(call.sizes(2))):
        raise Unsupported("it has no rows")
    indices = indices_in(call, 0, shape)
    values = values_for(call, 1, indices)
    return sparse.with_empty_rows_filled(call.build, indices, values, shape[0], call.scalar(3))


@translates("SparseToDense")
def _to_dense(call: Call) -> Value:
    build, shape = call.build, valid(call.sizes(1))
    indices = indices_in(call, 0, shape)
    values = (
        values_for(call, 2, indices) if call[2].rank else build.expand(call[2], indices.shape[:1])
    )
    in_order = call.attr("validate_indices").b
    return sparse.scattered(build, indices, values, call.scalar(3), shape, in_order)


@translates("Unique")
def _unique(call: Call) -> list[Value]:
    if call[0].rank != 1 or not call.dtype.is_integer:
        raise Unsupported("only a vector of integers has a kernel")
    numbers, places = sparse.distinct(call.build, call[0])
    return [numbers, call.build.cast(places, call.dtype_of(1))]


@translates(*_SEGMENTS)
def _segments(call: Call) -> Value:
    return _by_rows(call, call[0], call[1], _SEGMENTS[call.node.op])


@translates(*_SPARSE_SEGMENTS)
def _sparse_segments(call: Call) -> Value:
    call.ignore("sparse_gradient")
    if call[1].rank != 1:
        raise Unsupported("its indices are not a vector")
    terms = sparse.taken(call.build, call[0], call[1])
    return _by_rows(call, terms, call[2], _SPARSE_SEGMENTS[call.node.op])


def _by_rows(call: Call, terms: Value, rows: Value, mode: Mode) -> Value:
    if rows.rank != 1:
        raise Unsupported("its row numbers are not a vector")
    has_count = call.node.op.endswith("WithNumSegments")
    count = call.size(3) if has_count else sparse.rows_named_by(call.build, rows)
    return segment_sum(call.build, terms, rows, count, mode, "sorted", not has_count)


@translates("DynamicPartition")
def _partition(call: Call) -> list[Value]:
    build, x, numbers = call.build, call[0], call[1]
    if numbers.rank != 1 or not x.rank:
        raise Unsupported("it does not split a vector's elements or a tensor's rows")
    x = build.assume(x, (*numbers.shape, *x.shape[1:]), "entries and their parts differ in number")
    return [
        build.gather(x, each) for each in positions_by_part(build, numbers, len(call.node.ports))
    ]


@translates("DynamicStitch", "ParallelDynamicStitch")
def _stitch(call: Call) -> Value:
    values, count = call.values(), len(call.node.inputs) // 2
    return stitched(call.build, values[:count], values[count:])
