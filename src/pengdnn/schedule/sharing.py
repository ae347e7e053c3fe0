"""Lets kernels that differ only in their numbers, as feature columns do, share one function."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pengdnn.kernels.elementwise.mapping import Elementwise
from pengdnn.kernels.formula import Formula, Literal, Parameter
from pengdnn.kernels.kernel import Kernel

_MOST_COPIES = 3
"""Up to so many formulas of one outline keep their numbers, which LLVM can then fold."""


def with_shared_formulas(kernels: Sequence[Kernel]) -> list[Kernel]:
    families: dict[object, set[Formula]] = defaultdict(set)
    for kernel in kernels:
        if isinstance(kernel, Elementwise):
            families[kernel.formula.outline].add(kernel.formula)
    general: dict[Formula, Formula] = {}
    for family in (family for family in families.values() if len(family) > _MOST_COPIES):
        varies = [len(set(terms)) > 1 for terms in zip(*(f.terms for f in family), strict=True)]
        for formula in family:
            terms = (
                Parameter.of(term) if is_free and isinstance(term, Literal) else term
                for term, is_free in zip(formula.terms, varies, strict=True)
            )
            general[formula] = Formula(tuple(terms))
    return [
        replace(kernel, formula=general.get(kernel.formula, kernel.formula))
        if isinstance(kernel, Elementwise)
        else kernel
        for kernel in kernels
    ]
