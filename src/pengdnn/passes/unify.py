"""Uses a graph's checks as facts: inputs that must share a batch size get one symbol for it."""

from dataclasses import replace
from math import gcd

from pengdnn import ir
from pengdnn.ir import Check, Graph, Value, in_order
from pengdnn.ir.builder import Builder
from pengdnn.jit.size import (
    Atom,
    Poly,
    Size,
    as_atom,
    is_never_one,
    substitute,
    symbols_in,
    terms_of,
)
from pengdnn.kernels.kernel import rewrite


def unify_sizes(graph: Graph) -> Graph:
    known = _solve(graph.checks)

    def solved(size: Size) -> Size:
        return substitute(size, known)

    builder = Builder()
    made: dict[Value, Value] = {}
    for value in in_order([*graph.inputs, *graph.outputs]):
        op, operands = value.op, [made[operand] for operand in value.operands]
        if isinstance(op, ir.Input | ir.Constant):  # An input's strides are symbols of their own.
            op = replace(op, shape=tuple(map(solved, op.shape)))
        elif not isinstance(op, ir.Map):  # A formula holds no sizes, and may be long.
            op = rewrite(op, Poly, solved)
        if isinstance(op, ir.ViewOp):
            made[value] = builder.view(op, *operands)
        else:
            made[value] = builder.make(op, *operands)

    # A check that was solved can go: it is now in the inputs' shapes, which every run checks.
    open_checks: dict[Check, Check] = {}
    for check in rewrite(graph.checks, Poly, solved):
        if check.actual != check.expected and not (check.may_be_one and check.actual == 1):
            open_checks.setdefault(replace(check, message=""), check)
    inputs, outputs = (tuple(made[v] for v in side) for side in (graph.inputs, graph.outputs))
    declared = rewrite(graph.declared, Poly, solved)
    return Graph(inputs, outputs, declared, tuple(open_checks.values()))


def _solve(checks: tuple[Check, ...]) -> dict[Atom, Size]:
    known: dict[Atom, Size] = {}
    for check in checks:
        a, b = substitute(check.actual, known), substitute(check.expected, known)
        if check.may_be_one and not (b == 1 or is_never_one(a)):
            continue
        if common := gcd(*(factor for size in (a, b) for _, factor in terms_of(size))):
            a, b = a // common, b // common
        for unknown, value in (as_atom(a), b), (as_atom(b), a):
            if unknown and not unknown.function and unknown not in set(symbols_in(value)):
                if any(unknown in symbols_in(size) for size in known.values()):
                    known = {k: substitute(size, {unknown: value}) for k, size in known.items()}
                known[unknown] = value
                break
    return known
