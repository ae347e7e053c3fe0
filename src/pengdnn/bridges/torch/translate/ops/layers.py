"""Products, softmax, norms and bags."""

from collections.abc import Sequence

from pengdnn import ir
from pengdnn.bridges.torch.model.tensors import shape_of
from pengdnn.bridges.torch.translate.ops.call import Call, Operand, Translator, op_name
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.cells import Layer, recurrent
from pengdnn.ir.composites.norms import batch_norm, group_norm
from pengdnn.ir.ops import norms
from pengdnn.ir.ops.bags import embedding_bag
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.lookups.bag import Mode
from pengdnn.passes.patterns import unexpanded

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_VIEWS = "view", "_unsafe_view"
_BAG_MODES: dict[int, Mode] = {0: "sum", 1: "mean", 2: "max"}


def linear(build: Builder, x: Value, weights: Value, bias: Value) -> Value:
    """With the weights as `nn.Linear` stores them."""
    return build.apply("add", build.matmul(x, build.swap_last(weights)), bias)


@translates("mm")
def _matmul(call: Call, a: Value, b: Value) -> Value:
    return call.build.reshape(call.build.matmul(_rows(call, a), b), call.shape)


@translates("addmm", "baddbmm")
def _add_matmul(
    call: Call, addend: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1
) -> Value:
    y = call.build.matmul(_rows(call, a) if b.rank == 2 and addend.rank < 2 else a, b)
    y = y if alpha == 1 else call.apply("mul", y, alpha)
    if beta != 0:  # Otherwise not even a NaN in the addend counts.
        y = call.apply("add", y, addend if beta == 1 else call.apply("mul", addend, beta))
    return call.build.reshape(y, call.shape)


@translates("bmm")
def _batched_matmul(call: Call, a: Value, b: Value) -> Value:
    """ATen has flattened the batch axes. Left apart, a transposed head needs no copy."""
    if unexpanded(b).shape == (1, *b.shape[1:]):
        return call.build.matmul(a, unexpanded(b))
    left, right = (x.operands[0] if isinstance(x.op, ir.Reshape) else x for x in (a, b))
    keep_matrices = left.shape[-2:] == a.shape[-2:] and right.shape[-2:] == b.shape[-2:]
    if keep_matrices and left.shape[:-2] == right.shape[:-2]:
        a, b = left, right
    return call.build.reshape(call.build.matmul(a, b), call.shape)


@translates("mv", "dot")
def _times_vector(call: Call, a: Value, vector: Value) -> Value:
    build = call.build
    rows = _unflattened(a) if a.rank == 2 else build.insert_axis(a, 0)
    return build.reshape(build.matmul(rows, build.insert_axis(vector, 1)), call.shape)


@translates("_softmax")
def _softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    lines = call.build.reshape(call.operand(x), x.shape or (1,))
    return call.build.reshape(call.build.softmax(lines, axis_in(dim, lines.rank)), x.shape)


@translates("_log_softmax")
def _log_softmax(call: Call, x: Value, dim: int, half_to_float: bool) -> Value:
    return norms.log_softmax(call.build, x, axis_in(dim, x.rank))


@translates("native_layer_norm")
def _layer_norm(
    call: Call, x: Value, over: Sequence[Size], scale: Value | None, shift: Value | None, eps: float
) -> Value:
    """Like the other norms, it gives only the first result, as the rest serve gradients."""
    build, width = call.build, product(x.shape[-len(over) :])
    scale, shift = (each and build.reshape(each, (width,)) for each in (scale, shift))
    lines = build.reshape(x, (*x.shape[: -len(over)], width))
    return build.reshape(norms.layer_norm(build, lines, scale, shift, eps), call.shape)


@translates("native_group_norm")
def _group_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    eps: float,
) -> Value:
    return group_norm(call.build, x, groups, scale, shift, eps)


@translates("_native_batch_norm_legit_no_training")
def _batch_norm(
    call: Call,
    x: Value,
    scale: Value | None,
    shift: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    eps: float,
) -> Value:
    build = call.build
    if x.rank > 2:
        return batch_norm(build, x, mean, variance, scale, shift, eps)
    y = batch_norm(build, _unflattened(x), mean, variance, scale, shift, eps, axis=-1)
    return build.reshape(y, call.shape)


@translates("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    call: Call,
    table: Value,
    ids: Value,
    offsets: Value,
    scale_gradients: bool = False,
    mode: int = 0,
    sparse_gradients: bool = False,
    weights: Value | None = None,
    include_last_offset: bool = False,
    padding_id: int = -1,
) -> Value:
    arguments = call.build, table, ids, offsets, _BAG_MODES[mode], weights
    return embedding_bag(
        *arguments, bags=call.shape[0], padding=padding_id if padding_id >= 0 else None
    )


@translates("pengdnn.recurrent")
def _recurrent(
    call: Call,
    cell: str,
    x: Value,
    firsts: Sequence[Value],
    weights: Sequence[Value],
    lengths: Value | None,
) -> list[Value]:
    if any(each.dtype is not DType.F32 for each in (x, *firsts, *weights)):
        raise Unsupported("only float32 has a kernel")
    lasts, steps = recurrent(call.build, cell, x, firsts, Layer(*weights), lengths)
    return [*lasts, steps]


def _rows(call: Call, a: Value) -> Value:
    """ATen flattens the rows of a layer's input, and the model may have too.

    They get their axes back where the result does, so that post-ops meet their product, and for a
    concat, whose parts may be broadcast along those axes.
    """
    source = _unflattened(a)
    views = (user.meta["val"] for user in call.node.users if op_name(user) in _VIEWS)
    is_restored = any(shape_of(view)[:-1] == source.shape[:-1] for view in views)
    return source if is_restored or isinstance(source.op, ir.Concat) else a


def _unflattened(x: Value) -> Value:
    match x:
        case Value(ir.Reshape(), (source,)) if source.rank > 2 and source.shape[-1] == x.shape[-1]:
            return source
    return x
