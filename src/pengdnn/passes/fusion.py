"""Merges elementwise values into one formula, after a product or before a reduction."""

from dataclasses import replace

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.kernels.formula import FormulaBuilder, Input
from pengdnn.passes.rewriting import Rewriter


def fuse(graph: Graph) -> Graph:
    builder, groups, made = Rewriter(), _groups(graph), dict[Value, Value]()
    absorbed = {member for last, members in groups.items() for member in members if member != last}
    for value in graph.values():
        if len(groups.get(value, ())) > 1:
            made[value] = _merge(builder, groups[value], made)
        elif value not in absorbed:
            made[value] = builder.remake(value, [made[operand] for operand in value.operands])
    return graph.remade(made)


def _groups(graph: Graph) -> dict[Value, list[Value]]:
    """Groups to fuse, by their last value. A value joins one only if nothing outside reads it."""
    consumers = graph.consumers()
    last_of: dict[Value | None, Value] = {}
    groups: dict[Value, list[Value]] = {}
    has_product: set[Value] = set()
    for value in reversed(graph.values()):
        last, *others = {last_of.get(consumer) for consumer in consumers[value]}
        # Work on weights alone stays apart, to be done once.
        if last and not others and last.is_static == value.is_static:
            if isinstance(value.op, ir.Map):
                last_of[value] = last
                groups[last].append(value)
                continue
            takes_product = isinstance(last.op, ir.Map) and last not in has_product
            if isinstance(value.op, ir.TakesPostOps) and takes_product:
                has_product.add(last)
                groups[last].append(value)
                continue
        if isinstance(value.op, ir.Map | ir.Reduce):
            last_of[value], groups[value] = value, [value]
    return {last: members[::-1] for last, members in groups.items() if _keeps_its_extent(members)}


def _keeps_its_extent(members: list[Value]) -> bool:
    """Whether the group has an operand, from which a fused reduction can take its length."""
    operands = {operand for member in members for operand in member.operands}
    return not (isinstance(members[0].op, ir.Reduce) and operands.issubset(members))


def _merge(builder: Rewriter, members: list[Value], made: dict[Value, Value]) -> Value:
    last, terms = members[-1], FormulaBuilder()
    product = next((member for member in members if isinstance(member.op, ir.TakesPostOps)), None)
    leaves = [product] if product else []
    positions = {product: terms.add(Input(0))} if product else {}

    def position(operand: Value) -> int:
        if operand not in positions:
            positions[operand] = terms.add(Input(len(leaves)))
            leaves.append(operand)
        return positions[operand]

    for member in members:
        if isinstance(member.op, ir.Map | ir.Reduce):
            inputs = [position(operand) for operand in member.operands]
            positions[member] = terms.inline(member.op.formula, inputs.__getitem__)

    op = product.op if product else last.op
    assert isinstance(op, ir.Map | ir.Reduce | ir.TakesPostOps)
    operands = [*product.operands, *leaves[1:]] if product else leaves
    fused = replace(op, formula=terms.formula(positions[last]))
    if not operands:
        fused = ir.Constant(fused.formula, last.shape)
    return builder.make(fused, *(made[operand] for operand in operands))
