"""Rules that put operands into the layouts that the kernels read."""

from dataclasses import replace
from functools import partial

from pengdnn.graph import ir
from pengdnn.graph.ir import Value
from pengdnn.graph.operations.base import KernelOp
from pengdnn.graph.rewriting import Rewriter, Rule
from pengdnn.kernels.gemm import Blocking, NarrowGemm
from pengdnn.targets import Target


def copy_before_reshape(build: Rewriter, value: Value) -> Value | None:
    """A reshape that no strides can express needs its operand in row-major order first."""
    if isinstance(value.op, ir.Reshape) and value.view(Value.plain_view) is None:
        return build.reshape(build.copy(value.operands[0]), value.shape)
    return None


def choose_matmul_form(build: Rewriter, value: Value, target: Target) -> Value | None:
    if not isinstance(value.op, ir.MatMul) or value.op.form != "wide":
        return None
    a, b, *rest = value.operands
    is_weight = b.is_static and b.rank == 2 and not value.is_static
    if b.shape[-1] in NarrowGemm.COLUMNS and _is_contiguous(a, -1):
        op = replace(value.op, form="narrow")
        if is_weight and not _is_contiguous(b, -2):
            b = build.swap_last(build.copy(build.swap_last(b)))
    elif is_weight:
        op = replace(value.op, form="packed")
        b = build.make(ir.Packed(), [b], b.dtype, (Blocking(target, *b.shape).packed_floats,))
    else:
        return None
    return build.make(op, [a, b, *rest], value.dtype, value.shape)


def lay_out_operands(build: Rewriter, value: Value, target: Target) -> Value | None:
    return value.op.laid_out(build, value, target) if isinstance(value.op, KernelOp) else None


def layout_rules(target: Target) -> list[Rule]:
    by_target = choose_matmul_form, lay_out_operands
    return [copy_before_reshape, *(partial(rule, target=target) for rule in by_target)]


def _is_contiguous(value: Value, axis: int) -> bool:
    view = value.view(Value.plain_view)
    return view is not None and (view.strides[axis] == 1 or view.shape[axis] == 1)
