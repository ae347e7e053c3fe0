"""What a kernel is, and how a description over real buffers becomes a call of a shared function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

from llvmlite import ir

from pengdnn.jit.code import I64, POINTER, Code
from pengdnn.jit.size import Atom, Poly, Size, substitute, symbol, symbols_in
from pengdnn.kernels.view import View
from pengdnn.targets import Target

T = TypeVar("T")
FIRST_UNIT = symbol("unit.first")
LAST_UNIT = symbol("unit.last")


@dataclass(frozen=True)
class Passed:
    """A size that is passed at run time even if known, so that more calls share one function."""

    size: Size


class Kernel(ABC):
    """A frozen dataclass of views, sizes and options, of which `out` is the view it writes."""

    out: View

    @abstractmethod
    def emit(self, code: Code) -> None: ...

    @abstractmethod
    def cycles(self, target: Target) -> Size:
        """A rough cost, from which the driver's running estimate starts."""

    def views(self) -> list[View]:
        found: list[View] = []
        rewrite(self, View, lambda view: found.append(view) or view)  # type: ignore[func-returns-value]
        return found


class Divisible(Kernel):
    """A kernel whose work on one tile falls into units that threads can share.

    It holds FIRST_UNIT and LAST_UNIT in fields, and does the units from the one up to the other.
    """

    @abstractmethod
    def units(self, target: Target) -> Size: ...


def rewrite(item: T, kinds: type | tuple[type, ...], change: Callable[[Any], object]) -> T:
    """A copy of nested dataclasses and tuples, with every instance of `kinds` changed."""
    result: Any = item
    if isinstance(item, kinds):
        result = change(item)
    elif isinstance(item, tuple):
        result = tuple(rewrite(element, kinds, change) for element in item)
    elif is_dataclass(item) and not isinstance(item, type | Poly):
        parts = {f.name: rewrite(getattr(item, f.name), kinds, change) for f in fields(item)}
        result = replace(item, **parts)
    return result  # type: ignore[no-any-return]


def call(code: Code, kernel: Kernel, address_of: Callable[[View], ir.Value]) -> None:
    """Call a kernel, defining it unless one that differs only in buffers and symbols exists."""
    addresses: list[ir.Value] = []
    sizes: list[Size] = []
    renamed: dict[Atom, Size] = {}

    def parameter(size: Size) -> Poly:
        sizes.append(size)
        return symbol(f"p{len(sizes) - 1}")

    def detach(view: View) -> View:
        addresses.append(address_of(view))
        return replace(view, buffer=len(addresses) - 1, offset=0)

    def generalise(item: Poly | Passed) -> object:
        if isinstance(item, Passed):
            return Passed(parameter(item.size))
        for atom in symbols_in(item):
            if atom not in renamed:
                renamed[atom] = parameter(atom.size)
        return substitute(item, renamed)

    general = rewrite(rewrite(kernel, View, detach), (Poly, Passed), generalise)
    if general not in code.module.defined:
        parameters = [POINTER] * len(addresses) + [I64] * len(sizes)
        body = code.module.function(type(kernel).__name__.lower(), parameters)
        for number, value in enumerate(body.function.args[len(addresses) :]):
            body.bind(Atom(f"p{number}"), value)
        general.emit(body)
        code.module.defined[general] = body.finish()
    code.ir.call(code.module.defined[general], [*addresses, *map(code.integer, sizes)])
