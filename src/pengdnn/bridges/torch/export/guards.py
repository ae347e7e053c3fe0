"""A trace's condition on the inputs' sizes, as a size that is 1 where it holds and else 0."""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise

from pengdnn.ir import Unsupported
from pengdnn.jit.size import Size, if_less, maximum, minimum

_OPERATORS: dict[type, Callable[[Size, Size], Size]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // maximum(b, 1),
    ast.Mod: lambda a, b: a % maximum(b, 1),
    ast.And: minimum,
    ast.Or: maximum,
    ast.Lt: lambda a, b: if_less(a, b, 1, 0),
    ast.Gt: lambda a, b: if_less(b, a, 1, 0),
    ast.LtE: lambda a, b: if_less(b, a, 0, 1),
    ast.GtE: lambda a, b: if_less(a, b, 0, 1),
    ast.Eq: lambda a, b: if_less(a, b, 0, if_less(b, a, 0, 1)),
    ast.NotEq: lambda a, b: if_less(a, b, 1, if_less(b, a, 1, 0)),
}


def truth_of(condition: str, sizes: Sequence[Size]) -> Size:
    """The condition is Python, in which L['t3'] is the fourth of the sizes."""

    def value(node: ast.expr) -> Size:
        match node:
            case ast.Constant(int(number)):
                return int(number)
            case ast.Subscript(_, ast.Constant(str(name))):
                return sizes[int(name[1:])]
            case ast.UnaryOp(ast.Not() | ast.USub() as op, operand):
                return isinstance(op, ast.Not) - value(operand)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.BoolOp(op, operands):
                return reduce(_OPERATORS[type(op)], map(value, operands))
            case ast.Compare(left, ops, rest):
                pairs = zip(ops, pairwise(map(value, [left, *rest])), strict=True)
                return minimum(*(_OPERATORS[type(op)](*sides) for op, sides in pairs))
            case ast.Call(ast.Name(name) | ast.Attribute(_, name), operands) if name[-3:] in (
                "min",
                "max",
            ):
                return (minimum if name.endswith("min") else maximum)(*map(value, operands))
        raise Unsupported(f"the module's path depends on {ast.unparse(node)}")

    return value(ast.parse(condition, mode="eval").body)
