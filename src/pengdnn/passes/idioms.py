"""Rules for what models spell in a roundabout way, and a plainer kernel does faster."""

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.composites.einsum import einsum
from pengdnn.ir.value import with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, typical
from pengdnn.kernels.formula import Apply, Formula, Input, Literal
from pengdnn.passes.patterns import function_of, unexpanded
from pengdnn.passes.rewriting import Rewriter, Rule

# Each part of a stack becomes an operand of one formula, and takes a register for its address.
_MOST_STACKED = 8
# With fewer rows or columns, a product's tile would be mostly idle.
_LEAST_SIDE = 4
# A product adds its terms in a chain, which beyond this would round much more than the sum does.
_LONGEST_SUM = 512
_SQRT = ir.Map(Formula((Input(0), Apply("sqrt", (0,)))))


def scaling_as_multiplication(build: Rewriter, value: Value) -> Value | None:
    """A column times a 1x1 matrix, as in a cross layer, is an elementwise multiplication."""
    match value:
        case Value(ir.MatMul("wide"), (a, b), DType.F32) if (
            a.shape[-1] == 1 and 1 in value.shape[-2:] and a.dtype is b.dtype is DType.F32
        ):
            return build.apply("mul", a, b)
    return None


def summed_broadcasts_as_product(build: Rewriter, value: Value) -> Value | None:
    """sum(x[:, None] * y[None], -1) is a matrix product, which reuses what it loads."""
    if not isinstance(value.op, ir.Reduce) or (value.op.reducer, value.dtype) != ("sum", DType.F32):
        return None
    axis, terms = value.op.axis, value.operands[0]
    if function_of(terms) != "mul" or not build.has_one_use(terms):
        return None
    left, right = map(_varying_axes, terms.operands)
    sides = (product(terms.shape[a] for a in own) for own in (left - right, right - left))
    kept = {a for a, size in enumerate(value.shape) if size != 1}
    if left | right != kept | {axis} or axis not in left & right:
        return None
    if min(map(typical, sides)) < _LEAST_SIDE or typical(terms.shape[axis]) > _LONGEST_SUM:
        return None
    factors = []
    for factor, axes in zip(terms.operands, (left, right), strict=True):
        shape = tuple(size if a in axes else 1 for a, size in enumerate(terms.shape))
        source = build.view(ir.Expand(shape), unexpanded(factor))
        factors.append(build.reshape(source, tuple(shape[a] for a in sorted(axes))))
    labels = ("".join(chr(ord("a") + a) for a in sorted(axes)) for axes in (left, right, kept))
    return build.reshape(einsum(build, "{},{}->{}".format(*labels), factors), value.shape)


def _varying_axes(value: Value) -> set[int]:
    return {axis for axis, size in enumerate(unexpanded(value).shape) if size != 1}


def lone_rows_as_a_matrix(build: Rewriter, value: Value) -> Value | None:
    """x[:, :, None] @ weights_by_field becomes one product a field, with the batch as its rows."""
    match value:
        case Value(ir.MatMul(), (a, Value(ir.Expand(), (b,)) as spread)) if a.shape[-2] == 1:
            shared = [n for n in range(a.rank - 2) if b.shape[n] == 1 != a.shape[n]]
            if shared and b.rank > 2:
                axis, order = max(shared, key=lambda n: typical(a.shape[n])), [*range(a.rank)]
                order[axis], order[-2] = order[-2], axis
                b = build.view(ir.Expand(with_size(spread.shape, axis, 1)), b)
                return build.transpose(build.matmul(build.transpose(a, order), b), order)
    return None


def mix_without_stacking(build: Rewriter, value: Value) -> Value | None:
    """stack(experts, -1) @ gates is a weighted sum, and the stack would be a strided copy."""
    match value:
        case Value(ir.MatMul(), (Value(ir.Concat(axis), parts) as stack, gates), DType.F32) if (
            axis == stack.rank - 1
            and stack.shape[-1] == len(parts) <= _MOST_STACKED
            and all(part.shape[-1] == 1 for part in parts)
            and gates.shape[-1] == 1
            and stack.dtype is gates.dtype is DType.F32
            and build.has_one_use(stack)
        ):
            each = (build.slice(gates, gates.rank - 2, i, 1) for i in range(len(parts)))
            return build.add_all(
                build.apply("mul", *pair) for pair in zip(parts, each, strict=True)
            )
    return None


def map_parts_before_joining(build: Rewriter, value: Value) -> Value | None:
    """concat(a, a, b) * concat(b, c, c), which lists pairs of fields, needs neither copy."""
    match value:
        case Value(ir.Map(), (Value(ir.Concat(axis), parts) as first, _, *_) as joined) if (
            len(set(parts)) < len(parts)
            and all(each.op == first.op and build.has_one_use(each) for each in joined)
            and len({tuple(part.shape for part in each.operands) for each in joined}) == 1
        ):
            groups = zip(*(each.operands for each in joined), strict=True)
            return build.concat([build.make(value.op, *group) for group in groups], axis)
    return None


def drop_peak_before_softmax(build: Rewriter, value: Value) -> Value | None:
    """softmax(x - max(x)) is softmax(x), since the kernel subtracts the maximum anyway."""
    if isinstance(value.op, ir.Softmax) and function_of(value.operands[0]) == "sub":
        x, peak = value.operands[0].operands
        peak = unexpanded(peak)
        if (peak.op, peak.operands) == (ir.Reduce("max", value.op.axis), (x,)):
            return build.softmax(x, value.op.axis)
    return None


def scale_product_by_reciprocal(build: Rewriter, value: Value) -> Value | None:
    """Multiplies a product by 1 / c for a division by c, which is slow. It adds half an ulp."""
    match value:
        case Value(
            ir.Map(Formula((Input(), Literal() as divisor, Apply("div", (0, 1))))),
            (Value(ir.MatMul()) as scores,),
            DType.F32,
        ) if 1e-30 < abs(divisor.value) < 1e30:
            return build.apply("mul", scores, 1 / divisor.value)
    return None


def divide_by_a_root_once(build: Rewriter, value: Value) -> Value | None:
    """Where a norm divides a whole row by one root, multiplies by that root's reciprocal."""
    match value:
        case Value(_, (x, Value(ir.Expand(), (root,))), DType.F32) if (
            function_of(value) == "div" and root.op == _SQRT
        ):
            scale = build.apply("rsqrt", *root.operands)
            return build.apply("mul", x, build.view(ir.Expand(value.shape), scale))
    return None


IDIOMS: list[Rule] = [
    scaling_as_multiplication,
    summed_broadcasts_as_product,
    lone_rows_as_a_matrix,
    mix_without_stacking,
    map_parts_before_joining,
    drop_peak_before_softmax,
    scale_product_by_reciprocal,
    divide_by_a_root_once,
]
