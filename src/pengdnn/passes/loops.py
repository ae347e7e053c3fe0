"""Runs the passes on each loop's step, and moves its work on weights out of the loop."""

from collections.abc import Callable
from dataclasses import replace

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.ir.ops.loops import Body, Loop
from pengdnn.passes.rewriting import Rewriter


def with_compiled_steps(graph: Graph, passes: Callable[[Graph], Graph]) -> Graph:
    if not any(isinstance(value.op, Loop) for value in graph.values()):
        return graph
    build, made = Rewriter(), dict[Value, Value]()
    for value in graph.values():
        operands = [made[operand] for operand in value.operands]
        if isinstance(value.op, Loop):
            made[value] = _hoisted(build, value.op, passes(value.op.body.graph), operands)
        else:
            made[value] = build.remake(value, operands)
    return graph.remade(made)


def _hoisted(build: Rewriter, op: Loop, step: Graph, operands: list[Value]) -> Value:
    outside = dict(zip(step.inputs, operands[1:], strict=True))
    body, inside, shared = Rewriter(), dict[Value, Value](), dict[Value, Value]()

    def inner(x: Value) -> Value:
        if x.is_static and x not in inside:
            inside[x] = body.input(f"weight {len(shared)}", x.dtype, x.shape, is_weight=True)
            shared[inside[x]] = outside[x]
        return inside[x]

    for value in step.values():
        if not value.is_static:
            inside[value] = body.remake(value, list(map(inner, value.operands)))
        elif not isinstance(value.op, ir.Input):
            outside[value] = build.remake(value, [outside[x] for x in value.operands])
    kept = [x for x in step.inputs if not x.is_static]
    inputs = (*kept, *shared)
    op = replace(op, body=Body(replace(step.remade(inside), inputs=inputs)))
    return build.make(op, operands[0], *map(outside.__getitem__, kept), *shared.values())
