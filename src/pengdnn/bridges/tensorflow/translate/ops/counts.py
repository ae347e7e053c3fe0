"""Ops that count how often each id occurs, in all or in each row."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, valid
from pengdnn.bridges.tensorflow.translate.ops.ragged import rows_by_splits
from pengdnn.bridges.tensorflow.translate.ops.sparse import indices_in, values_for
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.entries import as_int64, column
from pengdnn.ir.composites.indexing import checked, positions
from pengdnn.ir.composites.ragged import lengths_of
from pengdnn.ir.composites.rows import Arrangement
from pengdnn.ir.ops.totals import segment_sum
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("DenseBincount", "Bincount")
def _dense(call: Call) -> Value:
    build, ids = call.build, call[0]
    if call.node.op == "Bincount":
        ids = build.reshape(ids, (product(ids.shape),))
    if ids.rank not in (1, 2):
        raise Unsupported("only vectors and matrices have a kernel")
    is_plain = call.shape(2) == (0,) and not _is_binary(call)
    if is_plain and (lists := Arrangement.of(build, ids, call.size(1), False).model):
        return build.cast(lengths_of(build, lists), call.dtype)
    return _counted(call, ids, positions(build, ids.shape[:-1], ids.rank), ids.shape[:-1])


@translates("RaggedBincount")
def _ragged(call: Call) -> Value:
    rows = rows_by_splits(call, 0)
    return _counted(call, values_for(call, 1, rows.numbers), rows.numbers, (rows.count,))


@translates("SparseBincount")
def _sparse(call: Call) -> Value:
    if len(shape := valid(call.sizes(2))) != 2:
        raise Unsupported("only matrices have a kernel")
    indices = indices_in(call, 0, shape)
    rows = checked(call.build, column(call.build, indices, 0), shape[0])
    return _counted(call, values_for(call, 1, indices), rows, shape[:1])


def _is_binary(call: Call) -> bool:
    return call.node.op != "Bincount" and bool(call.attr("binary_output").b)


def _counted(call: Call, ids: Value, rows: Value, batch: Shape) -> Value:
    """The last two operands are the number of bins and the weights."""
    build, apply, size = call.build, call.build.apply, call.size(-2)
    ids, has_weights = build.cast(ids, DType.I64), call.shape(-1) != (0,)
    if _is_binary(call) and has_weights:
        raise Unsupported("only counts are binary")
    weights = call[-1] if has_weights else build.constant(1, call.dtype, ids.shape)
    count, width = product(batch) * size, as_int64(build, size)
    bins = apply("add", apply("mul", rows, width), ids)
    # TensorFlow leaves out an id that is too large, and rejects a negative one.
    bins = apply("select", apply("less", ids, width), bins, -1)
    bins = apply("select", apply("less", ids, 0), as_int64(build, count), bins)
    totals = build.reshape(segment_sum(build, weights, bins, count), (*batch, size))
    return apply("minimum", totals, 1) if _is_binary(call) else totals
