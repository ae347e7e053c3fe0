"""Rules that undo a detour through other axes, such as heads folded into a time-major batch."""

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.jit.size import Shape, product
from pengdnn.passes.rewriting import Rewriter, Rule

Parts = list[Shape]
"""For each axis, the axes into which it is split."""


def split_where_merged(build: Rewriter, value: Value) -> Value | None:
    """Moves a reshape that splits axes back to the one that merged them, where the two cancel."""
    if not isinstance(value.op, ir.Reshape) or not (parts := _parts(value.operands[0], value)):
        return None
    (x,) = value.operands
    return _split(build, x, parts) if _was_merged(build, x, parts) else None


def multiply_in_stored_order(build: Rewriter, value: Value) -> Value | None:
    """A layer's rows are independent, so their axes can be swapped after it as well as before."""
    if value.op != ir.MatMul() or value.operands[1].rank != 2 or not value.operands[1].is_static:
        return None
    a, weights = value.operands
    turned, rows = a.operands[0] if isinstance(a.op, ir.Reshape) else a, a.rank - 1
    if not isinstance(turned.op, ir.Transpose) or turned.shape[:rows] != a.shape[:rows]:
        return None
    (x,), order = turned.operands, turned.op.order
    leading = sorted(order[:rows])
    if leading == list(order[:rows]) or order[-1] != x.rank - 1:
        return None
    stored = build.transpose(x, [*leading, *order[rows:]])
    result = build.matmul(build.reshape(stored, (*stored.shape[:rows], a.shape[-1])), weights)
    return build.transpose(result, [*map(leading.index, order[:rows]), rows])


def _parts(whole: Value, split: Value) -> Parts | None:
    """None unless the one only splits axes of the other, and one of unknown size among them."""
    sizes, parts = list(split.shape), Parts()
    for size in whole.shape:
        count = next((n for n in range(1, len(sizes) + 1) if product(sizes[:n]) == size), 0)
        parts.append(tuple(sizes[:count]))
        del sizes[:count]
    is_split = any(_is_merged(part) for part in parts)
    return parts if is_split and all(parts) and not sizes else None


def _is_merged(part: Shape) -> bool:
    return sum(size != 1 for size in part) > 1 and not isinstance(product(part), int)


def _inner(build: Rewriter, x: Value, parts: Parts) -> list[tuple[Value, Parts]]:
    """The operands to which a split of x can move."""
    match x.op:
        case ir.Transpose(order):
            return [(x.operands[0], [parts[order.index(axis)] for axis in range(x.rank)])]
        case ir.Expand():
            sizes = zip(x.operands[0].shape, x.shape, parts, strict=True)
            own = [part if a == b else (1,) * len(part) for a, b, part in sizes]
            return [(x.operands[0], own)] if tuple(map(product, own)) == x.operands[0].shape else []
        case ir.Map() if build.has_one_use(x):
            return [(operand, parts) for operand in x.operands]
        case ir.MatMul() if (
            build.has_one_use(x) and x.operands[1].rank == 2 and len(parts[-1]) == 1
        ):
            return [(x.operands[0], [*parts[:-1], x.operands[0].shape[-1:]])]
    return []


def _was_merged(build: Rewriter, x: Value, parts: Parts) -> bool:
    if not any(map(_is_merged, parts)):
        return False
    if isinstance(x.op, ir.Reshape):
        return not any(product(part) in x.operands[0].shape for part in filter(_is_merged, parts))
    return any(_was_merged(build, *each) for each in _inner(build, x, parts))


def _split(build: Rewriter, x: Value, parts: Parts) -> Value:
    shape = tuple(size for part in parts for size in part)
    inner = _inner(build, x, parts) if any(map(_is_merged, parts)) else []
    operands = [_split(build, *each) for each in inner]
    match x.op if operands else None:
        case ir.Transpose(order):
            starts = [sum(map(len, inner[0][1][:axis])) for axis in order]
            axes = [
                start + i
                for start, part in zip(starts, parts, strict=True)
                for i in range(len(part))
            ]
            return build.transpose(operands[0], axes)
        case ir.Expand():
            return build.view(ir.Expand(shape), *operands)
        case ir.Map() | ir.MatMul():
            return build.make(x.op, *operands, *x.operands[len(operands) :])
    return build.reshape(x, shape)


AXES: list[Rule] = [split_where_merged, multiply_in_stored_order]
