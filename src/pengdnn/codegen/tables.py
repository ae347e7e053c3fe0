"""Calls a run of like kernels from a loop over a table, so that code does not grow with the run."""

from collections.abc import Callable, Sequence

from pengdnn.jit.code import Code, Pointer
from pengdnn.jit.size import (
    Atom,
    Monomial,
    Poly,
    Size,
    product,
    substitute,
    symbol,
    symbols_in,
    terms_of,
    total,
)

LEAST_ROWS = 6
"""Fewer calls are written out."""


def looked_up(
    code: Code,
    rows: Sequence[Sequence[Size]],
    index: Size,
    slot_of: Callable[[Atom], int | None],
    slots: Pointer,
) -> list[Size]:
    """The sizes of `rows[index]`. A table holds the factors and slots in which rows differ."""
    common = set.intersection(*({a for size in row for a in symbols_in(size)} for row in rows))
    own_slots: list[list[int]] = []
    renamed: list[list[dict[Monomial, int]]] = []
    for row in rows:
        atoms = dict.fromkeys(a for size in row for a in symbols_in(size) if a not in common)
        own = {atom: slot for atom in atoms if (slot := slot_of(atom)) is not None}
        names = {atom: _own(number) for number, atom in enumerate(own)}
        own_slots.append(list(own.values()))
        renamed.append([dict(terms_of(substitute(size, names) if own else size)) for size in row])

    slot_columns = [
        tuple(each[number] if number < len(each) else 0 for each in own_slots)
        for number in range(max(map(len, own_slots)))
    ]
    factor_columns = [
        {
            monomial: tuple(terms.get(monomial, 0) for terms in sizes)
            for monomial in dict.fromkeys(monomial for terms in sizes for monomial in terms)
        }
        for sizes in zip(*renamed, strict=True)
    ]
    every = [*slot_columns, *(column for each in factor_columns for column in each.values())]
    varying = list(dict.fromkeys(column for column in every if len(set(column)) > 1))
    table = code.constants([number for row in zip(*varying, strict=True) for number in row])
    row_start = code.pin(table + index * len(varying))
    loaded = {column: code.load_integer(row_start + at) for at, column in enumerate(varying)}

    def entry(column: tuple[int, ...]) -> Size:
        return loaded.get(column, column[0])

    values = {
        _own(number).atom: code.load_integer(slots + entry(column))
        for number, column in enumerate(slot_columns)
    }
    return [
        total(
            entry(column) * substitute(product(atom.size for atom in monomial), values)
            for monomial, column in columns.items()
        )
        for columns in factor_columns
    ]


def _own(number: int) -> Poly:
    return symbol(f"row.{number}")
