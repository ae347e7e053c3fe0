"""Ops that write at positions."""

from collections.abc import Sequence

from pengdnn.bridges.torch.translate.ops.call import Call, Operand, Translator
from pengdnn.bridges.torch.translate.ops.lookups import from_the_start
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.indexing import checked
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.ops.places import Put
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.function import NUMBERS

OPS: dict[str, Translator] = {}
translates = registrar(OPS)


@translates("scatter.src", "scatter.value", "scatter_add")
def _scatter(call: Call, x: Value, dim: int, ids: Value, source: Operand) -> Value:
    build, axis = call.build, axis_in(dim, x.rank)
    order = [*(other for other in range(x.rank) if other != axis), axis]
    if not x.rank or ids.rank != x.rank:
        raise Unsupported("it takes a scalar")
    if isinstance(source, Value) and source.rank:
        for other, size in enumerate(ids.shape):
            source = build.slice(source, other, 0, size)
    values = build.expand(build.cast(call.operand(source), x.dtype), ids.shape)
    if any(ids.shape[other] != x.shape[other] for other in order[:-1]):
        indices = [_positions(build, ids, other) for other in range(x.rank)]
        indices[axis] = checked(build, ids, x.shape[axis])
        return _put_at(build, x, indices, values, call.op == "scatter_add")
    turned = [build.transpose(each, order) for each in (x, ids, values)]
    rows = product(turned[0].shape[:-1])
    matrices = (build.reshape(each, (rows, each.shape[-1])) for each in turned)
    result = build.reshape(_put(build, call.op == "scatter_add", *matrices), turned[0].shape)
    return build.transpose(result, [order.index(other) for other in range(x.rank)])


def _positions(build: Builder, x: Value, axis: int) -> Value:
    shape = tuple(size if each == axis else 1 for each, size in enumerate(x.shape))
    return build.expand(build.reshape(build.iota(x.shape[axis], DType.I64), shape), x.shape)


@translates("index_put")
def _index_put(
    call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    build, given = call.build, [ids for ids in indices if ids]
    if len(given) < len(indices) or not all(ids.dtype.is_integer for ids in given):
        raise Unsupported("it takes a mask, or skips an axis")
    return _put_at(build, x, given, values, accumulate)


def _put_at(build: Builder, x: Value, given: list[Value], values: Value, accumulate: bool) -> Value:
    places = build.constant(0, DType.I64)
    for ids, size in zip(given, x.shape, strict=False):
        start = build.apply("mul", places, scalar(build, size, DType.I64))
        places = build.apply("add", start, checked(build, from_the_start(build, ids, size), size))
    count, inner = product(places.shape), x.shape[len(given) :]
    values = build.reshape(values, values.shape[max(values.rank - places.rank - len(inner), 0) :])
    values = build.reshape(build.expand(values, places.shape + inner), (1, count, *inner))
    flat = build.reshape(x, (1, product(x.shape[: len(given)]), *inner))
    return build.reshape(
        _put(build, accumulate, flat, build.reshape(places, (1, count)), values), x.shape
    )


def _put(build: Builder, adds: bool, *operands: Value) -> Value:
    if adds and operands[0].dtype not in NUMBERS:
        raise Unsupported("only float32 and integers have a kernel that adds")
    return build.make(Put(adds, build.label), *operands)
