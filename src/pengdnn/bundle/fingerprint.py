"""A digest that two models share if one's programs compute the other, whatever their names."""

import hashlib
from dataclasses import fields, is_dataclass, replace

from pengdnn import ir
from pengdnn.bundle.whole import Whole
from pengdnn.ir import Graph
from pengdnn.ir.ops.loops import Body
from pengdnn.jit.size import Poly


def fingerprint(whole: Whole) -> str:
    names = [output.name for output in whole.graph.declared]
    content = _of_graph(whole.graph), whole.inputs, names, whole.arguments()
    return hashlib.sha256(repr(content).encode()).hexdigest()


def _of_graph(graph: Graph) -> object:
    values = ir.in_order([*graph.inputs, *graph.roots])
    numbers = {value: number for number, value in enumerate(values)}
    ops = (replace(v.op, name="") if isinstance(v.op, ir.Input) else v.op for v in values)
    return (
        list(map(_of_setting, ops)),
        [[numbers[operand] for operand in value.operands] for value in values],
        [numbers[root] for root in graph.roots],
        [(check.actual, check.expected, check.may_be_one) for check in graph.checks],
    )


def _of_setting(setting: object) -> object:
    if isinstance(setting, Body):
        return _of_graph(setting.graph)
    if isinstance(setting, tuple):
        return list(map(_of_setting, setting))
    if is_dataclass(setting) and not isinstance(setting, Poly):
        own = (getattr(setting, each.name) for each in fields(setting) if each.compare)
        return type(setting).__name__, *map(_of_setting, own)
    return setting
