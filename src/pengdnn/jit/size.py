"""Integers that may be unknown until a program runs.

A Size is an int or a polynomial over symbols. Shapes, strides, offsets and loop bounds are all
Sizes, so one generator serves both forms of a kernel: whatever is known folds away in Python.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import gcd, prod
from typing import Any, TypeAlias


@dataclass(frozen=True, order=True)
class Atom:
    """A symbol, or a function of sizes that is no polynomial. Its text is its identity."""

    text: str
    function: str = field(default="", compare=False)
    arguments: Shape = field(default=(), compare=False)

    @property
    def size(self) -> Poly:
        return Poly((((self,), 1),))


@dataclass(frozen=True, repr=False)
class Poly:
    """Never constant: arithmetic returns an int for that. Equal polynomials compare equal."""

    terms: tuple[tuple[Monomial, int], ...]

    @property
    def atom(self) -> Atom:
        """The one atom of a polynomial that is just a symbol."""
        (((atom,), _),) = self.terms
        return atom

    def __add__(self, other: Size) -> Size:
        return _collect([*self.terms, *terms_of(other)])

    def __mul__(self, other: Size) -> Size:
        return _collect(
            (tuple(sorted(a + b)), x * y) for a, x in self.terms for b, y in terms_of(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floor_divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __repr__(self) -> str:
        def term(monomial: Monomial, factor: int) -> str:
            shown = [] if factor == 1 and monomial else [str(factor)]
            return "*".join(shown + [atom.text for atom in monomial])

        return " + ".join(term(*t) for t in self.terms)


Size: TypeAlias = int | Poly
Shape: TypeAlias = tuple[Size, ...]
Monomial: TypeAlias = tuple[Atom, ...]
_LATE = "late"


def symbol(name: str) -> Poly:
    return Atom(name).size


def late_symbol(number: int) -> Poly:
    """One that a run finds in its data."""
    return symbol(f"{_LATE}{number}")


def is_late(atom: Atom) -> bool:
    return atom.text.startswith(_LATE)


def terms_of(size: Size) -> tuple[tuple[Monomial, int], ...]:
    if isinstance(size, Poly):
        return size.terms
    return (((), size),) if size else ()


def as_atom(size: Size) -> Atom | None:
    match terms_of(size):
        case (((atom,), 1),):
            return atom
    return None


def split_constant(size: Size) -> tuple[Size, int]:
    constant = dict(terms_of(size)).get((), 0)
    return size - constant, constant


def product(sizes: Iterable[Size]) -> Size:
    result: Size = prod(sizes)
    return result


def total(sizes: Iterable[Size]) -> Size:
    return _collect(term for size in sizes for term in terms_of(size))


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """The quotient, if the division is exact whatever the symbols stand for."""
    if divisor == 0:
        return None
    rest, quotient = dividend, []
    lead, lead_factor = max(terms_of(divisor), key=_degree_first)
    while rest != 0:
        monomial, factor = max(terms_of(rest), key=_degree_first)
        if factor % lead_factor or any(monomial.count(a) < lead.count(a) for a in lead):
            return None
        atoms = list(monomial)
        for atom in lead:
            atoms.remove(atom)
        quotient.append((tuple(atoms), factor // lead_factor))
        rest = rest - _collect(quotient[-1:]) * divisor
    return _collect(quotient)


def ceil_div(size: Size, step: Size) -> Size:
    exact = exact_quotient(size, step)
    return (size + step - 1) // step if exact is None else exact


def round_up(size: Size, step: int) -> Size:
    return ceil_div(size, step) * step


def minimum(*sizes: Size) -> Size:
    return _extreme("min", min, sizes)


def maximum(*sizes: Size) -> Size:
    return _extreme("max", max, sizes)


def if_less(a: Size, b: Size, then: Size, otherwise: Size) -> Size:
    if isinstance(difference := a - b, int):
        return then if difference < 0 else otherwise
    return then if then == otherwise else _apply("if_less", a, b, then, otherwise)


def is_never_one(size: Size) -> bool:
    return gcd(*(factor for _, factor in terms_of(size))) != 1


def broadcast(*sizes: Size) -> Size:
    """What sizes broadcast to, given that each is 1 or equal to the result."""
    members: set[Size] = set()
    for size in sizes:
        atom = as_atom(size)
        members.update(atom.arguments if atom and atom.function == "broadcast" else [size])
    members.discard(1)
    if known := [m for m in members if isinstance(m, int)]:
        return max(known)
    # Two counts of entries are all but always equal. If not, the check on the other one fails.
    if late := [m for m in members if (atom := as_atom(m)) and is_late(atom)]:
        return min(late, key=repr)
    if multiples := [m for m in members if is_never_one(m)]:
        return min(multiples, key=repr)
    if len(members) < 2:
        return members.pop() if members else 1
    return _apply("broadcast", *sorted(members, key=repr))


def symbols_in(size: Size) -> Iterator[Atom]:
    for monomial, _ in terms_of(size):
        for atom in monomial:
            if not atom.function:
                yield atom
            for argument in atom.arguments:
                yield from symbols_in(argument)


def substitute(size: Size, values: Mapping[Atom, Size]) -> Size:
    def replaced(atom: Atom) -> Size:
        if atom in values or not atom.function:
            return values.get(atom, atom.size)
        return _FUNCTIONS[atom.function](*(substitute(a, values) for a in atom.arguments))

    if isinstance(size, int):
        return size
    return total(factor * product(map(replaced, monomial)) for monomial, factor in size.terms)


def typical(size: Size, guess: int = 64) -> int:
    """The size with a guess for every symbol, to rank sizes that cannot be compared yet."""
    result = substitute(size, dict.fromkeys(symbols_in(size), guess))
    assert isinstance(result, int)
    return result


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Size:
    factors: dict[Monomial, int] = defaultdict(int)
    for monomial, factor in terms:
        factors[monomial] += factor
    kept = sorted(term for term in factors.items() if term[1])
    return Poly(tuple(kept)) if kept and kept[-1][0] else factors[()]


def _degree_first(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


def _apply(function: str, *arguments: Size) -> Poly:
    return Atom(f"{function}({', '.join(map(repr, arguments))})", function, arguments).size


def _floor_divide(dividend: Size, divisor: Size) -> Size:
    """For a dividend that is not negative and a positive divisor."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    exact = exact_quotient(dividend, divisor)
    return _apply("div", dividend, divisor) if exact is None else exact


def _extreme(function: str, pick: Callable[[Any], int], sizes: Shape) -> Size:
    known = [s for s in sizes if isinstance(s, int)]
    unknown = sorted({s for s in sizes if isinstance(s, Poly)}, key=repr)
    members: list[Size] = [*unknown, pick(known)] if known else [*unknown]
    return members[0] if len(members) == 1 else _apply(function, *members)


_FUNCTIONS: dict[str, Callable[..., Size]] = {
    "div": _floor_divide,
    "min": minimum,
    "max": maximum,
    "if_less": if_less,
    "broadcast": broadcast,
}
