"""What rules ask about a value."""

from pengdnn.graph import ir
from pengdnn.graph.ir import Value
from pengdnn.kernels.formula import Apply, Input


def unexpanded(value: Value) -> Value:
    return value.operands[0] if isinstance(value.op, ir.Expand) else value


def function_of(value: Value) -> str | None:
    """The name, if the value is one function of two different operands, in their order."""
    match value.op:
        case ir.Map(formula) if formula.terms[:-1] == (Input(0), Input(1)):
            last = formula.terms[-1]
            return last.function if isinstance(last, Apply) and last.arguments == (0, 1) else None
    return None
