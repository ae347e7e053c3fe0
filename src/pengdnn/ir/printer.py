"""A graph as text, with a line for each value."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from textwrap import indent

from pengdnn.ir.graph import Graph
from pengdnn.ir.ops.elementwise import Map, TakesPostOps
from pengdnn.ir.ops.loops import Body
from pengdnn.ir.ops.reductions import Reduce
from pengdnn.ir.ops.sources import Input
from pengdnn.ir.value import Type, Value, in_order
from pengdnn.jit.size import Poly
from pengdnn.kernels import formula as terms
from pengdnn.kernels.formula import IDENTITY, Formula

# The line shows these in its own way, or they would only repeat the type.
_NOT_LISTED = ("formula", "shape", "dtype", "type", "label", "is_weight")


def printed(graph: Graph) -> str:
    """A value that is computed once, from weights alone, has a name that starts with w."""
    values = in_order([*graph.inputs, *graph.roots])
    names = {value: f"{'w' if value.is_static else 'v'}{i}" for i, value in enumerate(values)}
    lines = [f"{names[v]}: {_type(v)} = {_definition(v, names)}" for v in values]
    lines += [
        f"check {check.actual} == {check.expected}{' or 1' * check.may_be_one}"
        for check in graph.checks
    ]
    return "\n".join([*lines, f"return {', '.join(names[v] for v in graph.outputs)}"])


def _type(value: Value | Type) -> str:
    return f"{value.dtype.name.lower()}{list(value.shape)}"


def _definition(value: Value, names: Mapping[Value, str]) -> str:
    op, operands, ending = value.op, [names[x] for x in value.operands], ""
    if isinstance(op, Map) and op.formula != IDENTITY:
        return _expression(op.formula, operands)
    if isinstance(op, Reduce):
        operands = [_expression(op.formula, operands)]
    if isinstance(op, TakesPostOps):
        operands, rest = operands[: op.own_operands], operands[op.own_operands :]
        ending = f" then {_expression(op.formula, ['it', *rest])}" * (op.formula != IDENTITY)
    name = "Weight" if isinstance(op, Input) and op.is_weight else type(op).__name__
    name = "Copy" if isinstance(op, Map) else name
    return f"{name}({', '.join([*operands, *_attributes(op)])}){ending}"


def _attributes(op: object, hidden: Container[str] = _NOT_LISTED) -> Iterator[str]:
    for field in fields(op) if is_dataclass(op) else ():
        setting = getattr(op, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if field.name not in hidden and (default is MISSING or setting != default):
            yield f"{field.name}={_setting(setting)}"


def _setting(setting: object) -> str:
    if isinstance(setting, Enum):
        return setting.name
    if isinstance(setting, Type):
        return _type(setting)
    if isinstance(setting, Formula):
        return _expression(setting, ["it", *(f"operand{i}" for i in range(len(setting.terms)))])
    if isinstance(setting, Body):
        return "\n" + indent(printed(setting.graph), "    ") + "\n"
    if isinstance(setting, tuple):
        return f"({', '.join(map(_setting, setting))}{',' * (len(setting) == 1)})"
    if is_dataclass(setting) and not isinstance(setting, Poly):
        return f"{type(setting).__name__}({', '.join(_attributes(setting, ()))})"
    return repr(setting)


def _expression(formula: Formula, inputs: Sequence[str]) -> str:
    """A call that is used twice gets a name, or the text could grow exponentially."""
    calls = [term for term in formula.terms if isinstance(term, terms.Apply)]
    uses = Counter(position for call in calls for position in call.arguments)
    texts: list[str] = []
    shared: list[str] = []
    for position, term in enumerate(formula.terms):
        if isinstance(term, terms.Apply):
            text = f"{term.function}({', '.join(texts[a] for a in term.arguments)})"
            if uses[position] > 1:
                shared.append(f"t{len(shared)} = {text}")
                text = f"t{len(shared) - 1}"
        elif isinstance(term, terms.Input):
            text = inputs[term.index]
        else:
            assert isinstance(term, terms.Literal)
            text = f"{term.value:.9g}"
        texts.append(text)
    return f"{texts[-1]} where {'; '.join(shared)}" if shared else texts[-1]
