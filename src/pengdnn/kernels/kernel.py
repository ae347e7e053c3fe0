"""What a kernel is, and how a description over real buffers becomes a call of a shared function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

from llvmlite import ir

from pengdnn.jit.code import I64, POINTER, Code, Module
from pengdnn.jit.size import Atom, Poly, Size, substitute, symbol, symbols_in
from pengdnn.kernels.view import View
from pengdnn.targets import Target

T = TypeVar("T")
FIRST_UNIT = symbol("unit.first")
LAST_UNIT = symbol("unit.last")
_INNER = "inner."


def inner_symbol(name: str) -> Poly:
    """For the kernels that another one holds and calls. That one gives it its values."""
    return symbol(_INNER + name)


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
    elif is_dataclass(item) and not isinstance(item, type | Poly) and _has_no_identity(item):
        parts = {f.name: rewrite(getattr(item, f.name), kinds, change) for f in fields(item)}
        result = replace(item, **parts)
    return result  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Invocation:
    """A kernel as a function that many share, and the arguments of one call."""

    general: Kernel
    """Its views name parameters, and its symbols too."""
    views: list[View]
    sizes: list[Size]

    @staticmethod
    def of(kernel: Kernel) -> "Invocation":
        views: list[View] = []
        sizes: list[Size] = []
        renamed: dict[Atom, Size] = {}

        def parameter(size: Size) -> Poly:
            sizes.append(size)
            return symbol(f"p{len(sizes) - 1}")

        def detach(view: View) -> View:
            inner = dict.fromkeys(filter(_is_inner, symbols_in(view.offset)), 0)
            outer = substitute(view.offset, inner) if inner else view.offset
            views.append(replace(view, offset=outer))
            return replace(view, buffer=len(views) - 1, offset=view.offset - outer)

        def generalise(item: Poly | Passed) -> object:
            if isinstance(item, Passed) and any(map(_is_inner, symbols_in(item.size))):
                return Passed(rewrite(item.size, Poly, generalise))
            if isinstance(item, Passed):
                return Passed(parameter(item.size))
            for atom in symbols_in(item):
                if atom not in renamed and not _is_inner(atom):
                    renamed[atom] = parameter(atom.size)
            return substitute(item, renamed)

        general = rewrite(rewrite(kernel, View, detach), (Poly, Passed), generalise)
        return Invocation(general, views, sizes)

    def function(self, module: Module) -> ir.Function:
        if self.general not in module.defined:
            parameters = [POINTER] * len(self.views) + [I64] * len(self.sizes)
            body = module.function(type(self.general).__name__.lower(), parameters)
            for number, value in enumerate(body.function.args[len(self.views) :]):
                body.bind(Atom(f"p{number}"), value)
            self.general.emit(body)
            module.defined[self.general] = body.finish()
        return module.defined[self.general]


def call(code: Code, kernel: Kernel, address_of: Callable[[View], ir.Value]) -> None:
    """Call a kernel, defining it unless one that differs only in buffers and symbols exists."""
    own = Invocation.of(kernel)
    arguments = [*map(address_of, own.views), *map(code.integer, own.sizes)]
    code.ir.call(own.function(code.module), arguments)


def with_sizes(item: T, sizes: Mapping[Poly, Size]) -> T:
    values = {name.atom: size for name, size in sizes.items()}
    return rewrite(item, Poly, lambda size: substitute(size, values))


def call_inner(code: Code, kernel: Kernel, sizes: Mapping[Poly, Size]) -> None:
    """From the code of the kernel that holds it, with values for its inner symbols."""
    call(code, with_sizes(kernel, sizes), lambda view: code.address(view.pointer(code)))


def undivided(kernel: Kernel, target: Target) -> Kernel:
    """The same, with all of its units."""
    if not isinstance(kernel, Divisible):
        return kernel
    return with_sizes(kernel, {FIRST_UNIT: 0, LAST_UNIT: kernel.units(target)})


def _is_inner(atom: Atom) -> bool:
    return atom.text.startswith(_INNER)


def _has_no_identity(item: object) -> bool:
    """A buffer has one, which a copy would lose."""
    return type(item).__eq__ is not object.__eq__
