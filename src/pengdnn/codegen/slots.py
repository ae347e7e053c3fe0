"""A run's vector of sizes: the thread count, what the arguments bind, and what follows."""

from collections.abc import Callable

from llvmlite import ir

from pengdnn.jit.code import POINTER, Module, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import SizeWord
from pengdnn.jit.size import Atom, Poly, Size, as_atom, symbol

THREADS = symbol("threads")


class Slots:
    def __init__(self) -> None:
        self._index = {THREADS.atom: 0}
        self._derived: dict[Size, Poly] = {}

    def __len__(self) -> int:
        return len(self._index)

    def bound(self, size: Size) -> Size:
        """What stands for an argument's size or stride: itself, unless it is a formula."""
        if isinstance(size, int):
            return size
        atom = as_atom(size)
        if atom is None or atom.function:
            atom = Atom(f"observed.{len(self)}")
        self._index.setdefault(atom, len(self))
        return atom.size

    def define(self, size: Size) -> Size:
        """A symbol for a size that is worked out once for each run."""
        if isinstance(size, int) or as_atom(size) in self._index:
            return size
        if size not in self._derived:
            self._derived[size] = symbol(f"derived.{len(self)}")
            self.bound(self._derived[size])
        return self._derived[size]

    def word(self, size: Size) -> SizeWord:
        size = self.define(size)
        return size if isinstance(size, int) else ~self._index[size.atom]

    def slot_of(self, atom: Atom) -> int | None:
        return self._index.get(atom)

    def stored_at(self, sizes: ir.Value) -> Callable[[Atom], Pointer]:
        return lambda atom: Pointer(sizes, DType.I64, self._index[atom])

    def emit_plan(self, module: Module) -> str:
        code = module.function("plan", [POINTER], exported=True)
        code.stored = self.stored_at(code.function.args[0])
        for size, name in self._derived.items():
            code.store_integer(code.stored(name.atom), size)
        return str(code.finish().name)
