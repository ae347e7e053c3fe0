"""Merges small products of one input, such as attention's Q, K and V, or a mixture's gates.

Large ones stay apart: their input is in cache anyway, and their post-ops would be lost.
"""

from collections import defaultdict
from itertools import accumulate

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.gemm import Blocking, ThinGemm
from pengdnn.passes.rewriting import Rewriter
from pengdnn.targets import Target


def merge_siblings(graph: Graph, target: Target) -> Graph:
    """It runs after fusion, which shows which products have no post-ops."""
    by_input: dict[tuple[Value, DType], list[Value]] = defaultdict(list)
    for value in graph.values():
        if value.op == ir.MatMul() and not value.is_static:
            a, b = value.operands
            widths = range(
                max(ThinGemm.COLUMNS) + 1, Blocking(target, b.shape[-2], b.shape[-1]).group
            )
            if b.is_static and b.rank == 2 and b.shape[1] in widths:
                by_input[a, b.dtype].append(value)

    families = {value: family for family in by_input.values() for value in family}
    build, made = Rewriter(), dict[Value, Value]()
    for value in graph.values():
        if len(family := families.get(value, [])) > 1:
            weights = [sibling.operands[1] for sibling in family]
            starts = list(accumulate((w.shape[1] for w in weights), initial=0))
            merged = build.matmul(made[value.operands[0]], build.concat(weights, 1))
            start = starts[family.index(value)]
            made[value] = build.slice(merged, value.rank - 1, start, value.shape[-1])
        else:
            made[value] = build.remake(value, [made[operand] for operand in value.operands])
    return graph.remade(made)
