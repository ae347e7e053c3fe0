"""Rules that bring a graph into the form that fuses best. They change no arithmetic."""

from pengdnn.graph import ir
from pengdnn.graph.builder import with_size
from pengdnn.graph.ir import Value
from pengdnn.graph.rewriting import Rewriter, Rule
from pengdnn.jit.size import product


def reshape_before_matmul(build: Rewriter, value: Value) -> Value | None:
    """Regroups the rows of A, not of the result, so that tensordot's bias meets its product."""
    match value:
        case Value(ir.Reshape(), (Value(ir.MatMul(), (a, b)) as result,)) if (
            b.rank == 2
            and value.rank >= 2
            and value.shape[-1] == result.shape[-1] != 0
            and build.has_one_use(result)
        ):
            return build.matmul(build.reshape(a, (*value.shape[:-1], a.shape[-1])), b)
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


def spell_out_repeat(build: Rewriter, value: Value) -> Value | None:
    match value:
        case Value(ir.Repeat(axis, count), (x,)):
            spread = build.insert_axis(x, axis)
            copies = build.view(ir.Expand(), spread, with_size(spread.shape, axis, count))
            return build.reshape(copies, value.shape)
    return None


CANONICAL: list[Rule] = [reshape_before_matmul, flatten_concat, spell_out_repeat]
