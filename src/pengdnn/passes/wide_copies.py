"""Gives weights that were narrowed for speed an f32 copy, for the batches that it makes faster.

A row or two wait for the weights, and gain from narrow ones. More rows wait for arithmetic, and
widening would add to that. Weights that came narrow get no copy: their owner wants the memory.
"""

from collections.abc import Iterable

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, total, typical
from pengdnn.passes.rewriting import Rewriter, rewrite_graph

# 32 MiB in f32. More would not stay in a server's last cache, and their memory starts to count.
MOST_COPIED_WEIGHTS = 1 << 23


def are_few(weights: Iterable[Value]) -> bool:
    return typical(total(product(w.shape) for w in weights)) <= MOST_COPIED_WEIGHTS


def with_wide_copies(graph: Graph) -> Graph:
    if not are_few(v.operands[0] for v in graph.values() if isinstance(v.op, ir.Packed)):
        return graph
    return rewrite_graph(graph, [_add_wide_copy])


def _add_wide_copy(build: Rewriter, value: Value) -> Value | None:
    match value:
        case Value(
            ir.MatMul() | ir.RectifiedMatMul() as op, (a, Value(ir.Packed() as pack, (w,)), *_)
        ) if a.dtype is DType.F32 and w.rank == 2 and _was_narrowed(w):
            copy = build.make(pack, build.cast(w, DType.F32))
            return build.make(ir.WithWideCopy(op), *value.operands, copy)
    return None


def _was_narrowed(weights: Value) -> bool:
    if weights.dtype is DType.F32:
        return False
    sources = (v for v in ir.in_order([weights]) if isinstance(v.op, ir.Input))
    return all(source.dtype is DType.F32 for source in sources)
