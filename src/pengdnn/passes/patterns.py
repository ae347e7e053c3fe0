"""What rules ask about a value."""

from pengdnn import ir
from pengdnn.ir import Value
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.formula import Apply, Formula, Input, Literal

_ONE, _ZERO = Literal.of(1, DType.F32), Literal.of(0, DType.F32)
_ONE_OR_ZERO = ir.Map(Formula((Input(0), _ONE, _ZERO, Apply("select", (0, 1, 2)))))


def unexpanded(value: Value) -> Value:
    return value.operands[0] if isinstance(value.op, ir.Expand) else value


def function_of(value: Value) -> str | None:
    """The name, if the value is one function of two different operands, in their order."""
    match value.op:
        case ir.Map(formula) if formula.terms[:-1] == (Input(0), Input(1)):
            last = formula.terms[-1]
            return last.function if isinstance(last, Apply) and last.arguments == (0, 1) else None
    return None


def one_hot_ids(value: Value) -> Value | None:
    """If the value is a one-hot code along its last axis: its ids, in some shape."""
    code = value.operands[0] if isinstance(value.op, ir.Reshape) else value
    if code.op != _ONE_OR_ZERO or function_of(code.operands[0]) != "equal":
        return None
    match tuple(map(unexpanded, code.operands[0].operands)):
        case ids, Value(ir.Reshape(), (Value(ir.Iota()) as count,)) as classes if (
            ids.dtype.is_integer
            and ids.shape == (*code.shape[:-1], 1)
            and count.shape == classes.shape[-1:] == code.shape[-1:] == value.shape[-1:]
        ):
            return ids
    return None
