"""Ops on ragged tensors of one ragged axis."""

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator
from pengdnn.bridges.tensorflow.translate.ops.sparse import sparse_tensor
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.entries import longest_of
from pengdnn.ir.composites.ragged import row_numbers, spans_between
from pengdnn.ir.composites.rows import Arrangement
from pengdnn.ir.ops.lists import Padded
from pengdnn.ir.value import Type

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


def rows_by_splits(call: Call, position: int) -> Arrangement:
    if call[position].rank != 1:
        raise Unsupported("its splits are not a vector")
    spans = spans_between(call.build, call[position])
    return Arrangement.of(call.build, row_numbers(call.build, spans), spans.shape[0], True)


@translates("RaggedTensorToTensor")
def _to_dense(call: Call) -> Value:
    build, values, kinds = call.build, call[1], list(call.attr("row_partition_types").list.s)
    if kinds == [b"ROW_SPLITS"]:
        rows = rows_by_splits(call, 3)
    elif kinds == [b"FIRST_DIM_SIZE", b"VALUE_ROWIDS"] and call[4].rank == 1:
        rows = Arrangement.of(build, call[4], call.size(3), needs_order=True)
    else:
        raise Unsupported("only one ragged axis has a kernel")
    sizes = call.sizes(0) if call.known(0).ndim else [-1] * (values.rank + 1)
    if not values.rank or len(sizes) != values.rank + 1:
        raise Unsupported("its shape does not fit its values")
    lists, (count, width, *inner) = rows.as_lists(values), sizes
    for wanted, own in zip((count, *inner), (rows.count, *values.shape[1:]), strict=True):
        build.require(own if wanted == -1 else wanted, own, "it pads more than the ragged axis")
    item = Type(values.dtype, values.shape[1:])
    op = Padded(
        item, build.label, longest_of(build, rows.shape_of_rows()) if width == -1 else width
    )
    return build.make(op, lists, build.expand(call[2], item.shape))


@translates("RaggedTensorToSparse")
def _to_sparse(call: Call) -> list[Value]:
    if len(call.node.inputs) != 2 or call[1].rank != 1:
        raise Unsupported("only one ragged axis of scalars has a kernel")
    indices, _, shape = sparse_tensor(
        call.build, rows_by_splits(call, 0).shape_of_rows(), call[1].dtype
    )
    return [
        indices,
        call.build.assume(call[1], indices.shape[:1], "splits and values differ"),
        shape,
    ]
