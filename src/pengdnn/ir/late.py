"""Late sizes: symbols that a run finds in its data, and that no input's shape gives."""

from collections.abc import Iterable
from dataclasses import replace

from pengdnn.ir.graph import Graph
from pengdnn.ir.ops.calls import Measure
from pengdnn.ir.ops.views import Slice
from pengdnn.ir.value import Value, ViewOp, in_order
from pengdnn.jit.size import Atom, Size, as_atom, is_late, symbols_in


def late_in(sizes: Iterable[Size]) -> set[Atom]:
    return {atom for size in sizes for atom in symbols_in(size) if is_late(atom)}


def defined_by(value: Value) -> Atom | None:
    is_stored = isinstance(value.op, Measure) and value.op.limit is not None
    return as_atom(value.op.size) if is_stored and isinstance(value.op, Measure) else None


def needed_by(value: Value) -> set[Atom]:
    """Those that must be known to compute the value, and to view its operands."""
    sizes = list(value.shape)
    if isinstance(value.op, Measure) and value.op.limit is None:
        sizes.append(value.op.size)
    for operand in value.operands:
        while isinstance(operand.op, ViewOp):
            sizes += (*operand.shape, operand.op.start if isinstance(operand.op, Slice) else 0)
            (operand,) = operand.operands
        sizes += operand.shape
    return late_in(sizes)


def without_idle_measures(graph: Graph) -> Graph:
    """Drops the late sizes that nothing uses, and with them the work of finding them."""
    needed = late_in(size for check in graph.checks for size in (check.actual, check.expected))
    needed |= late_in(size for output in graph.outputs for size in output.shape)
    seen: set[Value] = set()

    def keep(roots: Iterable[Value]) -> None:
        for value in in_order(roots, seen.__contains__):
            if value not in seen:
                needed.update(needed_by(value))
                needed.update(late_in([value.op.start] if isinstance(value.op, Slice) else []))
                seen.add(value)

    if graph.measures:
        keep([*graph.outputs, *(m for m in graph.measures if not defined_by(m))])
    for measure in reversed(graph.measures):  # Each rests on earlier ones alone.
        keep([measure] if defined_by(measure) in needed else [])
    return replace(graph, measures=tuple(filter(seen.__contains__, graph.measures)))
