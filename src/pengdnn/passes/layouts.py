"""Rules that put operands into the layouts and types that the kernels read."""

from dataclasses import replace
from functools import partial

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.ir.ops.ranking import TopK
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.formula import IDENTITY, Apply, Formula, FormulaBuilder, Input, Literal
from pengdnn.kernels.gemm import SUMS, Blocking, ThinGemm, multiplier_for
from pengdnn.kernels.view import row_major
from pengdnn.passes.patterns import unexpanded
from pengdnn.passes.rewriting import Rewriter, Rule
from pengdnn.passes.windows import lay_out_window_operands, put_channels_last
from pengdnn.targets import Target


def copy_before_reshape(build: Rewriter, value: Value) -> Value | None:
    """A reshape that no strides can express needs its operand in row-major order first."""
    if isinstance(value.op, ir.Reshape) and value.view(Value.plain_view) is None:
        return build.reshape(build.copy(value.operands[0]), value.shape)
    return None


def copy_before_call(build: Rewriter, value: Value) -> Value | None:
    if not value.op.IS_CALL or all(map(_is_row_major, value.operands)):
        return None
    return build.make(value.op, *(x if _is_row_major(x) else build.copy(x) for x in value.operands))


def copy_before_ranking(build: Rewriter, value: Value) -> Value | None:
    if type(value.op) is not TopK or _is_contiguous(value.operands[1], -1):
        return None
    return build.make(value.op, value.operands[0], build.copy(value.operands[1]))


def choose_matmul_form(build: Rewriter, value: Value, target: Target) -> Value | None:
    if not isinstance(value.op, ir.MatMul) or value.op.form != "wide":
        return None
    a, b, *rest = value.operands
    weights = unexpanded(b) if unexpanded(b).shape[-2:] == b.shape[-2:] else b
    is_weight = weights.is_static and not value.is_static
    if b.shape[-1] in ThinGemm.COLUMNS and _is_contiguous(a, -1):
        op = replace(value.op, form="thin")
        if is_weight and not _is_contiguous(b, -2):
            b = build.expand(build.swap_last(build.copy(build.swap_last(weights))), b.shape)
    elif is_weight:
        if shifted := shift_to_the_other_sign(build, value, target):
            return shifted  # First, so that the correction is worked out once.
        op, blocking = (
            replace(value.op, form="packed", columns=b.shape[-1]),
            _blocking(value, target),
        )
        packed = build.make(ir.Packed(blocking.packed_size, blocking.multiplier), weights)
        b = build.expand(packed, b.shape[:-2] + packed.shape[-2:])
    else:
        return None
    return build.make(op, a, b, *rest)


def turn_a_single_row(build: Rewriter, value: Value) -> Value | None:
    """One row times a transposed B, as in attention, is B times a column, with no packing."""
    if not isinstance(value.op, ir.MatMul) or value.op.form != "wide" or value.shape[-2] != 1:
        return None
    a, b, *rest = value.operands
    is_along_k = _is_contiguous(a, -1) and _is_contiguous(b, -2) and not _is_contiguous(b, -1)
    if b.rank == 2 or a.dtype is not b.dtype or not is_along_k:
        return None
    operands = map(build.swap_last, (b, a, *rest))
    return build.swap_last(build.make(replace(value.op, form="thin"), *operands))


def shift_to_the_other_sign(build: Rewriter, value: Value, target: Target) -> Value | None:
    """For an instruction that takes only u8, or only i8: a @ b is (a + s) @ b - s @ b."""
    if not isinstance(value.op, ir.MatMul) or value.op.form == "thin":
        return None
    a, b, *rest = value.operands
    goal = _blocking(value, target).multiplier.a_type
    if goal is None or goal is a.dtype:
        return None
    shift, narrowing = (128, "to_u8") if goal is DType.U8 else (-128, "to_i8")
    widened = Input(0), Apply("to_i32", (0,)), Literal.of(shift, DType.I32)
    shifting = Formula((*widened, Apply("add", (1, 2)), Apply(narrowing, (3,))))
    shifted = build.make(ir.Map(shifting), a)

    batch = b.shape[:-2] or (1,) * (a.rank - 2)
    row = build.constant(shift, goal, (*batch, 1, a.shape[-1]))
    excess = build.make(replace(value.op, formula=IDENTITY), row, b)
    terms = FormulaBuilder()
    sums = terms.add(Apply("sub", (terms.add(Input(0)), terms.add(Input(len(rest) + 1)))))
    result = terms.inline(value.op.formula, lambda i: terms.add(Input(i)) if i else sums)
    op = replace(value.op, formula=terms.formula(result))
    operands = [shifted, b, *rest, build.view(ir.Expand(value.shape), excess)]
    return build.make(op, *operands)


def keep_room_for_sums(build: Rewriter, value: Value, target: Target) -> Value | None:
    """Splits off post-ops that change the type's size, as K blocks keep sums in the result."""
    if not isinstance(value.op, ir.MatMul) or value.op.form == "thin":
        return None
    a, b, *rest = value.operands
    kind = SUMS[a.dtype, b.dtype]
    if value.dtype.itemsize == kind.itemsize or _blocking(value, target).k_blocks == 1:
        return None
    sums = build.make(replace(value.op, formula=IDENTITY), a, b)
    return build.make(ir.Map(value.op.formula), sums, *rest)


def layout_rules(target: Target) -> list[Rule]:
    by_target = (
        choose_matmul_form,
        shift_to_the_other_sign,
        keep_room_for_sums,
        lay_out_window_operands,
    )
    return [
        copy_before_reshape,
        copy_before_call,
        copy_before_ranking,
        turn_a_single_row,
        put_channels_last,
        *(partial(rule, target=target) for rule in by_target),
    ]


def _blocking(product: Value, target: Target) -> Blocking:
    a, b, *_ = product.operands
    assert isinstance(product.op, ir.MatMul)
    multiplier = multiplier_for(target, a.dtype, b.dtype, product.op.half_sums)
    return Blocking(target, a.shape[-1], product.shape[-1], multiplier)


def _is_contiguous(value: Value, axis: int) -> bool:
    view = value.view(Value.plain_view)
    return view is not None and (view.strides[axis] == 1 or view.shape[axis] == 1)


def _is_row_major(value: Value) -> bool:
    view = value.view(Value.plain_view)
    return view is not None and view.is_at(replace(view, strides=row_major(view.shape)))
