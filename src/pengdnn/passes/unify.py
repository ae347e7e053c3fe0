"""Uses a graph's checks as facts: inputs that must share a batch size get one symbol for it."""

from dataclasses import replace
from math import gcd

from pengdnn import ir
from pengdnn.ir import Check, Graph, Value, in_order
from pengdnn.ir.builder import Builder
from pengdnn.ir.late import defined_by, late_in
from pengdnn.ir.ops.calls import Measure
from pengdnn.jit.size import (
    Atom,
    Poly,
    Size,
    as_atom,
    is_late,
    is_never_one,
    substitute,
    symbols_in,
    terms_of,
)
from pengdnn.kernels.kernel import rewrite


def unify_sizes(graph: Graph) -> Graph:
    known = _solve(graph)

    def solved(size: Size) -> Size:
        return substitute(size, known)

    builder = Builder()
    made: dict[Value, Value] = {}
    for value in in_order([*graph.inputs, *graph.roots]):
        op, operands = value.op, [made[operand] for operand in value.operands]
        if isinstance(op, ir.Input | ir.Constant):  # An input's strides are symbols of their own.
            op = replace(op, shape=tuple(map(solved, op.shape)))
        elif isinstance(op, Measure) and defined_by(value) in known:
            op = replace(op, size=solved(op.size), limit=None)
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
    inputs, declared = tuple(made[v] for v in graph.inputs), rewrite(graph.declared, Poly, solved)
    checks = tuple(open_checks.values())
    return replace(graph.remade(made), inputs=inputs, declared=declared, checks=checks)


def _solve(graph: Graph) -> dict[Atom, Size]:
    known: dict[Atom, Size] = {}
    # A late size that the request gives as a number, as a sparse tensor's shape, needs no others.
    direct = {defined_by(m) for m in graph.measures if isinstance(m.operands[0].root.op, ir.Input)}
    ranks = {defined_by(measure): rank for rank, measure in enumerate(graph.measures)}
    given = {atom for x in graph.inputs for size in x.shape for atom in symbols_in(size)}

    def may_replace(unknown: Atom, value: Size) -> bool:
        """A size cannot wait for one that is found after it."""
        others = late_in([value])
        if not is_late(unknown):
            return not others or unknown not in given
        return unknown in direct and all(a in direct and ranks[a] < ranks[unknown] for a in others)

    for check in graph.checks:
        a, b = substitute(check.actual, known), substitute(check.expected, known)
        if check.may_be_one and not (b == 1 or is_never_one(a)):
            continue
        if common := gcd(*(factor for size in (a, b) for _, factor in terms_of(size))):
            a, b = a // common, b // common
        rows = as_atom(a)
        splits = rows and _splits_behind(rows)
        if rows and splits and splits not in set(symbols_in(b)) and may_replace(splits, b):
            known = {k: substitute(size, {rows: b, splits: b + 1}) for k, size in known.items()}
            known |= {rows: b, splits: b + 1}
            continue
        for unknown, value in (as_atom(a), b), (as_atom(b), a):
            if unknown and not unknown.function and unknown not in set(symbols_in(value)):
                if not may_replace(unknown, value):
                    continue
                if any(unknown in symbols_in(size) for size in known.values()):
                    known = {k: substitute(size, {unknown: value}) for k, size in known.items()}
                known[unknown] = value
                break
    return known


def _splits_behind(rows: Atom) -> Atom | None:
    """The n of max(n - 1, 0), which is how many rows a ragged input with n splits has."""
    is_clamped = rows.function == "max" and rows.arguments[1:] == (0,)
    splits = as_atom(rows.arguments[0] + 1) if is_clamped else None
    return splits if splits and not splits.function else None
