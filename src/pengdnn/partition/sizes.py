"""A program learns its symbolic sizes from the shapes of its inputs."""

from collections.abc import Callable, Iterable

from pengdnn.ir import Builder, Value
from pengdnn.jit.size import Atom, Size, as_atom, symbols_in


def bind_sizes(
    build: Builder, sizes: Iterable[Size], add_input: Callable[[Atom], Value]
) -> list[Atom]:
    """Adds an input for each symbol in `sizes` that is not by itself the size of an input's axis.

    `add_input` makes one that has the symbol as a size. Returns the symbols that needed it.
    """
    bound = {as_atom(size) for value in build.inputs for size in value.shape}
    added = []
    for atom in dict.fromkeys(atom for size in sizes for atom in symbols_in(size)):
        if atom not in bound:
            bound.update(map(as_atom, add_input(atom).shape))
            added.append(atom)
    return added
