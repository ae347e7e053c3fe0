"""Where one position of a sequence is all that is read, the layers before compute only that."""

from dataclasses import replace

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.ir.matching import broadcast_source
from pengdnn.ir.ops.loops import Loop
from pengdnn.ir.ops.places import Pick
from pengdnn.ir.ops.sequences import Attention
from pengdnn.ir.ops.views import ToShape
from pengdnn.ir.value import with_size
from pengdnn.passes.positions import Along, operands_along
from pengdnn.passes.rewriting import Rewriter


def with_early_picks(graph: Graph) -> Graph:
    consumers, build, made = graph.consumers(), Rewriter(), dict[Value, Value]()
    for value in graph.values():
        cone = _cone(value, consumers)
        if any(isinstance(each.op, ir.MatMul | Attention) for each in cone):
            made[value] = _picked_early(build, value, cone, made)
        else:
            made[value] = build.remake(value, [made[operand] for operand in value.operands])
    return graph.remade(made)


def _along(value: Value) -> Along | None:
    match value.op:
        case Pick(batch_axis, axis):
            return Along(batch_axis, axis)
        case ir.Slice(axis, _, 1) if 0 < axis < value.rank - 1:
            return Along(None, axis)
    return None


def _cone(pick: Value, consumers: dict[Value, list[Value | None]]) -> dict[Value, Along]:
    """The values that are computed for the pick alone, a position at a time. Readers come first."""
    along, cone = _along(pick), dict[Value, Along]()
    reads: dict[Value, list[Along]] = {pick.operands[0]: [along]} if along else {}
    ready = list(reads)
    while ready:
        value = ready.pop()
        own = reads[value]
        is_eligible = not (value.is_static or value.op.IS_LOOKUP or isinstance(value.op, Loop))
        if value in cone or len(own) != len(consumers[value]) or len(set(own)) > 1:
            continue
        if is_eligible and value.operands and (inner := operands_along(value, own[0])):
            cone[value] = own[0]
            for operand, each in zip(value.operands, inner, strict=True):
                if each:
                    reads.setdefault(operand, []).append(each)
                    ready.append(operand)
    return cone


def _picked_early(
    build: Rewriter, pick: Value, cone: dict[Value, Along], made: dict[Value, Value]
) -> Value:
    picked: dict[Value, Value] = {}

    def at(x: Value, along: Along) -> Value:
        if x in picked:
            return picked[x]
        small = broadcast_source(build, made[x])
        if x.root.is_static and small.shape[along.axis] == 1:
            return build.view(ir.Expand(with_size(x.shape, along.axis, 1)), small)
        if isinstance(pick.op, ir.Slice):
            return build.view(replace(pick.op, axis=along.axis), made[x])
        assert isinstance(pick.op, Pick) and along.batch_axis is not None
        op = replace(pick.op, batch_axis=along.batch_axis, axis=along.axis)
        return build.make(op, made[x], made[pick.operands[1]])

    for value, along in reversed(cone.items()):
        inner, op = operands_along(value, along) or [], value.op
        pairs = zip(value.operands, inner, strict=True)
        operands = [at(x, each) if each else made[x] for x, each in pairs]
        if isinstance(op, ToShape):
            picked[value] = build.view(type(op)(with_size(op.shape, along.axis, 1)), *operands)
        elif isinstance(op, Attention):
            if op.is_causal and op.reach_axis is None and isinstance(pick.op, Pick):
                op = replace(op, reach_axis=along.batch_axis)
                operands.append(build.apply("add", made[pick.operands[1]], 1))
            picked[value] = build.make(replace(op, is_causal=False), *operands)
        else:
            picked[value] = build.remake(value, operands)
    return picked[pick.operands[0]]
