"""Ops that select elements by ids."""

from collections.abc import Sequence

from pengdnn import ir
from pengdnn.bridges.torch.translate.ops.call import Call, Translator
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.indexing import gather_by_coordinates, gather_in_batch
from pengdnn.ir.composites.ragged import row_numbers, spans_of
from pengdnn.ir.matching import moves_unit_axes
from pengdnn.ir.ops.numbers import scalar
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, minimum, product
from pengdnn.passes.patterns import unexpanded

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("embedding")
def _embedding(call: Call, table: Value, ids: Value, *for_gradients: object) -> Value:
    return call.build.gather(table, ids)


@translates("index_select")
def _index_select(call: Call, x: Value, dim: int, ids: Value) -> Value:
    return call.build.reshape(call.build.gather(x, ids, axis_in(dim, x.rank)), call.shape)


@translates("index.Tensor")
def _index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    build = call.build
    given = {axis: ids for axis, ids in enumerate(indices) if ids}
    first, last = min(given), max(given)
    if len(given) != last - first + 1 or not all(ids.dtype.is_integer for ids in given.values()):
        raise Unsupported("it takes a mask, or indices on axes that are apart")
    if len(given) == x.rank > 1 and (corner := _as_a_corner(build, x, list(given.values()))):
        return build.reshape(corner, call.shape)
    coordinates = [from_the_start(build, ids, x.shape[axis]) for axis, ids in given.items()]
    return gather_by_coordinates(build, x, coordinates, first)


def _as_a_corner(build: Builder, x: Value, coordinates: Sequence[Value]) -> Value | None:
    """x[arange(m)[:, None], arange(n)] is x[:m, :n]. Transformers builds its masks so."""
    counts = [ids.operands[0] if moves_unit_axes(ids) else ids for ids in coordinates]
    if not all(isinstance(count.op, ir.Iota) for count in counts):
        return None
    axes = [
        ids.shape.index(count.shape[0]) - ids.rank
        for ids, count in zip(coordinates, counts, strict=True)
    ]
    if axes != sorted(set(axes)):
        return None
    for axis, (size,) in enumerate(count.shape for count in counts):
        build.require(minimum(size, x.shape[axis]), size, "an index is out of range")
        x = build.slice(x, axis, 0, size)
    return x


def from_the_start(build: Builder, ids: Value, size: Size) -> Value:
    """Negative ones count from the end."""
    if isinstance(ids.op, ir.Iota):
        return ids
    ids, apply = build.cast(ids, DType.I64), build.apply
    return apply(
        "select", apply("less", ids, 0), apply("add", ids, scalar(build, size, DType.I64)), ids
    )


@translates("repeat_interleave.Tensor")
def _row_numbers(call: Call, lengths: Value, output_size: Size | None = None) -> Value:
    return call.build.cast(row_numbers(call.build, spans_of(call.build, lengths)), call.dtype)


@translates("gather")
def _take_along(call: Call, x: Value, dim: int, ids: Value, sparse_grad: bool = False) -> Value:
    """Whole rows are copied along the axes where the ids were expanded."""
    build, axis, source = call.build, axis_in(dim, x.rank), unexpanded(x)
    if product(source.shape) == source.shape[axis] == x.shape[axis]:
        return build.gather(build.reshape(source, (x.shape[axis],)), ids)
    if ids.rank != x.rank:
        raise Unsupported("its ids have another rank than its source")
    others = [a for a in range(x.rank) if a != axis]
    for a in others:
        if ids.shape[a] != x.shape[a]:
            build.require(minimum(ids.shape[a], x.shape[a]), ids.shape[a], "there are too many ids")
            x = build.slice(x, a, 0, ids.shape[a])
    along_rows = [a for a in others if unexpanded(ids).shape[a] == 1 != ids.shape[a]]
    batch = [a for a in others if a not in along_rows]
    order = [*batch, axis, *along_rows]
    distinct = tuple(1 if a in along_rows else size for a, size in enumerate(ids.shape))
    ids = build.expand(unexpanded(ids), distinct)
    ids = build.reshape(build.transpose(ids, order), tuple(ids.shape[a] for a in (*batch, axis)))
    found = gather_in_batch(build, build.transpose(x, order), ids, len(batch))
    return build.transpose(found, [order.index(a) for a in range(x.rank)])
