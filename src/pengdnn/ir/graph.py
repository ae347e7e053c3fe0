"""A graph: its inputs, its outputs, and the sizes that must agree when it runs."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pengdnn.ir.value import Value, in_order
from pengdnn.jit.size import Atom, Shape, Size, substitute, total, typical


@dataclass(frozen=True)
class Check:
    """Two sizes that must agree at run time."""

    message: str
    actual: Size
    expected: Size
    may_be_one: bool = False


@dataclass(frozen=True)
class Output:
    """How the host takes one of a graph's results."""

    name: str
    strides: Shape | None = None
    """Over symbols that the inputs bind. None means row-major."""


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    declared: tuple[Output, ...]
    """One for each of `outputs`."""
    checks: tuple[Check, ...] = ()
    measures: tuple[Value, ...] = ()
    """Each finds a late size in the data, or checks one. It rests on earlier ones alone."""

    @property
    def roots(self) -> tuple[Value, ...]:
        return self.measures + self.outputs

    def values(self) -> list[Value]:
        return in_order(self.roots)

    def remade(self, made: Mapping[Value, Value]) -> "Graph":
        outputs, measures = (tuple(made[v] for v in side) for side in (self.outputs, self.measures))
        return replace(self, outputs=outputs, measures=measures)

    def consumers(self) -> dict[Value, list["Value | None"]]:
        """One entry for each use. None stands for being an output."""
        found: dict[Value, list[Value | None]] = defaultdict(list)
        for value in self.values():
            for operand in value.operands:
                found[operand].append(value)
        for output in self.roots:
            found[output].append(None)
        return found

    def multiply_adds(self, sizes: Mapping[Atom, int], batch: int) -> int:
        """Of one run. Symbols that are not in `sizes` are taken for `batch`."""
        count = total(v.op.multiply_adds(v) for v in self.values() if not v.is_static)
        return typical(substitute(count, sizes), batch)
