"""Checks that a graph keeps the rules on which passes and kernels rely."""

from pengdnn.ir.graph import Graph
from pengdnn.ir.late import defined_by
from pengdnn.ir.ops.sources import Input
from pengdnn.ir.value import Malformed, Value, expect
from pengdnn.jit.size import Atom, Shape, as_atom, symbols_in


def verify(graph: Graph) -> None:
    """Raises Malformed, naming the rule and the first value that breaks it."""
    names = [value.op.name for value in graph.inputs if isinstance(value.op, Input)]
    expect(len(set(names)) == len(graph.inputs), "a graph's inputs are Inputs with different names")
    expect(len(graph.declared) == len(graph.outputs), "each output is declared")
    layouts = (value.plain_view() for value in graph.inputs)
    atoms = (as_atom(size) for view in layouts for size in view.shape + view.strides)
    inputs, bound = set(graph.inputs), {atom for atom in atoms if atom}
    bound |= (measured := set(filter(None, map(defined_by, graph.measures))))
    for check in graph.checks:
        if as_atom(check.expected) in measured:  # A host's name for it, until sizes are unified.
            bound.update(filter(None, [as_atom(check.actual)]))
        _expect_bound((check.actual, check.expected), bound)
    for output in graph.declared:
        _expect_bound(output.strides or (), bound)
    for value in graph.values():
        try:
            _verify_value(value, inputs, bound)
        except Malformed as broken:
            raise Malformed(f"{broken}, unlike {value} of {list(value.operands)}") from None


def _verify_value(value: Value, inputs: set[Value], bound: set[Atom]) -> None:
    op, types = value.op, value.result_types
    expect(
        value in inputs or not isinstance(op, Input), "the graph lists every input that it reads"
    )
    expect(value.type == types[0], "a value has the type that its op infers")
    expect(not value.is_static or op.is_static(*value.operands), "a request is never static")
    for each in types:
        _expect_bound(each.shape, bound)
    op.verify(value)


def _expect_bound(sizes: Shape, bound: set[Atom]) -> None:
    is_bound = all(atom in bound for size in sizes for atom in symbols_in(size))
    expect(is_bound, "every symbol is a size or a stride of an input, or is measured")
