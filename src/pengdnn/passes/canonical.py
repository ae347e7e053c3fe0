"""Rules that bring a graph into the form that fuses best. They change no arithmetic."""

from dataclasses import replace

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.norms import Normalise
from pengdnn.ir.value import with_size
from pengdnn.jit.size import broadcast, product
from pengdnn.passes.patterns import unexpanded
from pengdnn.passes.rewriting import Rewriter, Rule


def reshape_before_matmul(build: Rewriter, value: Value) -> Value | None:
    """Moves a product's reshape onto A, so that a bias after it, as in tensordot, can fuse."""
    match value:
        case Value(ir.Reshape(), (Value(ir.MatMul() as op, (a, b)) as result,)) if (
            b.rank == 2
            and value.rank >= 2
            and value.shape[-1] == result.shape[-1] != 0
            and build.has_one_use(result)
        ):
            return build.make(op, build.reshape(a, (*value.shape[:-1], a.shape[-1])), b)
    return None


def reshape_before_norm(build: Rewriter, value: Value) -> Value | None:
    """Moves a norm's reshape onto its input, so that its scale and shift become post-ops."""
    match value:
        case Value(ir.Reshape(), (Value(Normalise(axis=axis) as op, (x,)) as result,)) if (
            axis == x.rank - 1 and value.shape[-1:] == x.shape[-1:] and build.has_one_use(result)
        ):
            op = replace(op, axis=value.rank - 1)
            return build.make(op, build.reshape(x, value.shape))
    return None


def flatten_concat(build: Rewriter, value: Value) -> Value | None:
    """Joining [B, 1, D] parts on either axis gives the same bytes, so both become one concat."""
    match value:
        case Value(ir.Concat(axis), parts, _, (rows, *rest)) if (
            axis > 0 and len(rest) > 1 and product(value.shape[1:axis]) == 1
        ):
            flat = [build.reshape(part, (rows, product(part.shape[1:]))) for part in parts]
            return build.reshape(build.concat(flat, 1), value.shape)
    return None


def rejoin_split(build: Rewriter, value: Value) -> Value | None:
    """Equal slices of one value, joined on any axis, are a transpose of it: attention's heads."""
    if not isinstance(value.op, ir.Concat):
        return None
    parts, joined = value.operands, value.op.axis
    slices = [part.operands[0] if isinstance(part.op, ir.Reshape) else part for part in parts]
    if not isinstance(slices[0].op, ir.Slice):
        return None
    (source,), axis, shape = slices[0].operands, slices[0].op.axis, slices[0].shape
    covers_source = shape[axis] * len(parts) == source.shape[axis] and all(
        (piece.op, piece.operands, part.shape)
        == (ir.Slice(axis, i * shape[axis], shape[axis]), (source,), parts[0].shape)
        for i, (part, piece) in enumerate(zip(parts, slices, strict=True))
    )
    if not covers_source:
        return None
    split = build.reshape(source, (*shape[:axis], len(parts), *shape[axis:]))
    stacked = build.transpose(split, [axis, *(a for a in range(split.rank) if a != axis)])
    stacked = build.reshape(stacked, (len(parts), *parts[0].shape))
    order = [*range(1, joined + 1), 0, *range(joined + 1, stacked.rank)]
    return build.reshape(build.transpose(stacked, order), value.shape)


def map_before_reshape(build: Rewriter, value: Value) -> Value | None:
    """Does elementwise work in the shape of the product that it follows, to become its post-op."""
    for operand in value.operands if isinstance(value.op, ir.Map) else ():
        match operand:
            case Value(ir.Reshape(), (Value(ir.MatMul() | ir.Map()) as inner,)) if (
                build.has_one_use(operand)
                and build.has_one_use(inner)
                and not inner.is_static
                and [n for n in inner.shape if n != 1] == [n for n in value.shape if n != 1]
                and _clutter(inner) < _clutter(value)
            ):
                operands = [build.reshape(each, inner.shape) for each in value.operands]
                return build.reshape(build.make(value.op, *operands), value.shape)
    return None


def _clutter(value: Value) -> tuple[int, list[bool]]:
    """Orders shapes. Work moves only to a plainer one, or two operands could pull it both ways."""
    return value.rank, [size == 1 for size in reversed(value.shape)]


def map_before_transpose(build: Rewriter, value: Value) -> Value | None:
    """Moves elementwise work before a product's transpose, as in an einsum, to be its post-op."""
    if not isinstance(value.op, ir.Map):
        return None
    main = [x for x in value.operands if not x.is_static and not isinstance(x.op, ir.Expand)]
    match list({x.op for x in main}):
        case [ir.Transpose(order)] if order[-1] == value.rank - 1 and _follows_a_product(main[0]):
            back = [order.index(axis) for axis in range(value.rank)]
            operands = [_transposed(build, x, back) for x in value.operands]
            return build.transpose(build.make(value.op, *operands), order)
    return None


def _follows_a_product(view: Value) -> bool:
    sources = ir.in_order(view.operands, lambda x: not isinstance(x.op, ir.Map))
    return any(isinstance(x.op, ir.MatMul) for x in sources)


def _transposed(build: Rewriter, x: Value, order: list[int]) -> Value:
    """Transposes x beneath any broadcast, which stays outermost, where other rules look for it."""
    shape = tuple(x.shape[axis] for axis in order)
    return build.view(ir.Expand(shape), build.transpose(unexpanded(x), order))


def broadcast_ids_for_their_rows(build: Rewriter, value: Value) -> Value | None:
    """Broadcasts a lookup's ids along the batch, in place of the rows that it gives.

    Such a broadcast, as of a sequence against its mask, nearly always changes nothing at run time.
    Without it in between, the rows are looked up a tile at a time and never held in full.
    """
    match value:
        case Value(ir.Expand(), (Value(ir.Gather(0), (table, ids)) as rows,)) if (
            ids.rank > 1
            and not isinstance(ids.shape[0], int)
            and broadcast(ids.shape[0], value.shape[0]) == value.shape[0]
            and value.shape[1:] == rows.shape[1:]
            and build.has_one_use(rows)
        ):
            spread = build.view(ir.Expand(with_size(ids.shape, 0, value.shape[0])), ids)
            return build.make(rows.op, table, spread)
    return None


def spell_out_repeat(build: Rewriter, value: Value) -> Value | None:
    match value:
        case Value(ir.Repeat(axis, count), (x,)):
            spread = build.insert_axis(x, axis)
            copies = build.view(ir.Expand(with_size(spread.shape, axis, count)), spread)
            return build.reshape(copies, value.shape)
    return None


CANONICAL: list[Rule] = [
    reshape_before_matmul,
    reshape_before_norm,
    map_before_reshape,
    map_before_transpose,
    rejoin_split,
    flatten_concat,
    broadcast_ids_for_their_rows,
    spell_out_repeat,
]
