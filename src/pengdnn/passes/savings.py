"""Rules that do less arithmetic than the graph asks for. They may change the order of a sum."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, permutations

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.value import with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, broadcast, total, typical
from pengdnn.passes.magnitudes import is_modest
from pengdnn.passes.patterns import function_of, one_hot_ids, unexpanded
from pengdnn.passes.rewriting import Rewriter, Rule

# A part of a layer's input must be this wide to repay a product of its own.
_LEAST_SHARED_COLUMNS = 8
# A one-hot code needs this many classes to repay a lookup, since copying a row of weights and
# adding it can cost as much as multiplying by sixteen rows.
_LEAST_CLASSES = 32
# The positions that repay making a sequence its own weights. Estimated, not measured.
_LEAST_SHARERS = 12


def copies_as_broadcast(build: Rewriter, value: Value) -> Value | None:
    """concat(x, x, ...) is a repeat. A repeat checked to be as long as its count is a broadcast."""
    match value:
        case Value(ir.Concat(axis), (first, *rest)) if all(part is first for part in rest):
            return build.repeat(first, axis, len(rest) + 1)
        case Value(ir.Assume(), (Value(ir.Repeat(axis, count), (x,)) as tiled,)) if (
            value.shape == with_size(tiled.shape, axis, count)
        ):
            return build.view(ir.Expand(value.shape), x)
    return None


def map_before_broadcast(build: Rewriter, value: Value) -> Value | None:
    if not isinstance(value.op, ir.Map) or not value.operands:
        return None
    first, *_ = value.operands
    if isinstance(first.op, ir.Repeat) and len(value.operands) == 1:
        (x,) = first.operands
        return build.repeat(build.make(value.op, x), first.op.axis, first.op.count)
    sources = [unexpanded(operand) for operand in value.operands]
    shape = tuple(broadcast(*sizes) for sizes in zip(*(x.shape for x in sources), strict=True))
    if shape == value.shape or shape not in (x.shape for x in sources):
        return None
    small = build.make(value.op, *(build.view(ir.Expand(shape), x) for x in sources))
    return build.view(ir.Expand(value.shape), small)


def matmul_before_broadcast(build: Rewriter, value: Value) -> Value | None:
    match value:
        case Value(ir.MatMul(), (Value(ir.Expand(), (x,)) as a, b)) if (
            b.rank == 2 and x.shape[-1] == a.shape[-1]
        ):
            return build.view(ir.Expand(value.shape), build.matmul(x, b))
        case Value(ir.MatMul(), (Value(ir.Repeat(axis, count), (x,)), b)) if (
            b.rank == 2 and axis < x.rank - 1
        ):
            return build.repeat(build.matmul(x, b), axis, count)
    return None


def fold_dependent_parts(build: Rewriter, value: Value) -> Value | None:
    """In a layer on concat(q, k, q - k, ...), the weights of q - k go to those of q and of k.

    The layer then rounds at the size of q and k, which would lose the difference of large ones.
    """
    blocks = _blocks(build, value)
    for part, weights in blocks.items():
        function = function_of(part) if weights.dtype is DType.F32 else None
        if function in ("add", "sub") and set(part.operands) <= set(blocks) and is_modest(part):
            left, right = part.operands
            blocks[left] = build.apply("add", blocks[left], weights)
            blocks[right] = build.apply(function, blocks[right], weights)
            del blocks[part]
            return _layer(build, list(blocks.items()))
    return None


def fold_shared_factor(build: Rewriter, value: Value) -> Value | None:
    """In a layer on concat(k, q * k, ...), where all of a sequence's k share one q, the weights of
    q * k are scaled by that q and go to those of k. A large q could make them overflow."""
    blocks = _blocks(build, value)
    for part, weights in blocks.items():
        if function_of(part) != "mul" or weights.dtype is not DType.F32 or part.rank < 3:
            continue
        for own, factor in permutations(part.operands, 2):
            shared = unexpanded(factor)
            if (
                own in blocks
                and unexpanded(own) is own
                and shared.shape[-2:] == (1, part.shape[-1])
                and typical(part.shape[-2]) >= _LEAST_SHARERS
                and is_modest(shared)
            ):
                scaled = build.apply("mul", build.swap_last(shared), blocks.pop(part))
                product = build.matmul(own, build.apply("add", scaled, blocks.pop(own)))
                rest = [_layer(build, list(blocks.items()))] if blocks else []
                return build.add_all([product, *rest])
    return None


def split_off_shared_parts(build: Rewriter, value: Value) -> Value | None:
    """A layer on concat(tile(user), items) is one row for the user, added to the items' product."""
    groups: dict[Shape, list[tuple[Value, Value]]] = defaultdict(list)
    for part, weights in _blocks(build, value).items():
        source = unexpanded(part)
        source = source if source.shape[-1] == part.shape[-1] else part
        groups[source.shape[:-1]].append((source, weights))
    own = groups.pop(value.shape[:-1], [])
    widths = (typical(total(part.shape[-1] for part, _ in group)) for group in groups.values())
    if max(widths, default=0) < _LEAST_SHARED_COLUMNS:
        return None
    products = [_layer(build, group) for group in (own, *groups.values()) if group]
    return build.add_all(build.view(ir.Expand(value.shape), product) for product in products)


def look_up_one_hot_parts(build: Rewriter, value: Value) -> Value | None:
    """A one-hot code picks a row of the weights, or none if its id is out of range."""
    match value:
        case Value(ir.MatMul(), (a, w)) if w.is_static and w.rank == 2 and w.dtype is DType.F32:
            blocks, terms = _blocks(build, value) or {a: w}, []
        case _:
            return None
    for part, weights in list(blocks.items()):
        if (ids := one_hot_ids(part)) and (classes := typical(part.shape[-1])) >= _LEAST_CLASSES:
            apply, ids = build.apply, build.reshape(ids, with_size(part.shape, -1, 1))
            is_known = apply("and", apply("greater", ids, -1), apply("less", ids, classes))
            safe = build.reshape(apply("select", is_known, ids, 0), part.shape[:-1])
            terms.append(apply("select", is_known, build.gather(weights, safe), 0.0))
            del blocks[part]
    if terms and blocks:
        terms.append(_layer(build, list(blocks.items())))
    return build.add_all(terms) if terms else None


def sum_parts_in_place_of_concat(build: Rewriter, value: Value) -> Value | None:
    match value:
        case Value(ir.Reduce("sum", axis), (Value(ir.Concat(joined), parts) as whole,)) if (
            axis == joined and build.has_one_use(whole) and all(p.shape[axis] == 1 for p in parts)
        ):
            return build.add_all(parts)
    return None


SAVINGS: list[Rule] = [
    copies_as_broadcast,
    map_before_broadcast,
    matmul_before_broadcast,
    fold_dependent_parts,
    fold_shared_factor,
    split_off_shared_parts,
    look_up_one_hot_parts,
    sum_parts_in_place_of_concat,
]


def _blocks(build: Rewriter, layer: Value) -> dict[Value, Value]:
    """For a product of a concat with weights: each part, and the rows of weights that it meets."""
    match layer:
        case Value(ir.MatMul(), (Value(ir.Concat(axis), parts) as a, weights)) if (
            axis == a.rank - 1 and weights.is_static and weights.rank == 2 and not layer.is_static
        ):
            widths = [part.shape[-1] for part in parts]
            if len(set(parts)) == len(parts) and all(isinstance(width, int) for width in widths):
                spans = zip(parts, accumulate(widths, initial=0), widths, strict=False)
                return {part: build.slice(weights, 0, at, width) for part, at, width in spans}
    return {}


def _layer(build: Rewriter, blocks: Sequence[tuple[Value, Value]]) -> Value:
    parts, weights = zip(*blocks, strict=True)
    return build.matmul(build.concat(parts, parts[0].rank - 1), build.concat(weights, 0))
