"""Whether a server may join requests along their first axis, and cut the outputs apart again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pengdnn import ir
from pengdnn.bundle.model import Model
from pengdnn.bundle.whole import Whole
from pengdnn.ir import Check, Graph, Value
from pengdnn.ir.late import late_in
from pengdnn.ir.ops.calls import Called
from pengdnn.ir.value import Axes
from pengdnn.jit.size import Atom, Size, as_atom, exact_quotient, symbols_in
from pengdnn.passes.pipeline import simplified
from pengdnn.precision.answers import Answer, Call
from pengdnn.requests.fitting import Request, rows_of

_NO_BATCH = "its inputs do not share a batch"
_DEPENDENT = "a row's results may depend on other rows"


def why_not_batched(whole: Whole, given: Sequence[Request]) -> str:
    """Empty if every op is known to keep rows apart."""
    if not whole.inputs or any(port.shape[:1] != (None,) for port in whole.inputs):
        return _NO_BATCH
    counts = [{len(array) for array in request.values()} for request in given]
    if any(len(each) > 1 for each in counts):
        return _NO_BATCH
    graph = simplified(whole.graph)
    first, *others = dict.fromkeys(_first_sizes(whole, graph))
    if others:  # They may broadcast, as one user does to many items. Only real requests can tell.
        if not any(max(each) > 1 for each in counts):
            return f"{_NO_BATCH}, as far as a request of one row or a made-up one shows"
        equal = (Check(_NO_BATCH, size, first) for size in others)
        graph = simplified(replace(graph, checks=(*equal, *graph.checks)))
        first, *others = dict.fromkeys(_first_sizes(whole, graph))
    if others or not (batch := as_atom(first)):
        return _NO_BATCH
    if any(output.shape[:1] != (first,) for output in graph.outputs):
        return "an output does not have a row for each row of the inputs"
    return "" if _keeps_rows_apart(graph, batch) else _DEPENDENT


def why_not_in_practice(model: Model, request: Request, max_error: float | None) -> str:
    """Tries it on a request, as a guard against a fault in the proof."""
    joined = model({name: np.concatenate([x[::-1], x]) for name, x in request.items()})
    call = Call("", request, None)
    for name, alone in model(request).items():
        if not Answer(call, 0, name, alone, joined[name][rows_of(request) :], max_error).agrees:
            return _DEPENDENT
    return ""


def _first_sizes(whole: Whole, graph: Graph) -> list[Size]:
    pairs = zip(graph.inputs, whole.sources, strict=True)
    return [value.shape[0] for value, source in pairs if isinstance(source, int)]


def _keeps_rows_apart(graph: Graph, batch: Atom) -> bool:
    """Goes back from the outputs. A value is read along its batch axis, or whole if it has none."""
    reads: dict[Value, set[int | None]] = {output: {0} for output in graph.outputs}
    for value in reversed(ir.in_order(graph.outputs)):
        axis, *others = reads[value]
        rest = [size for each, size in enumerate(value.shape) if each != axis]
        if axis is not None:
            rest.append(exact_quotient(value.shape[axis], batch.size) or batch.size)
        if isinstance(value.op, ir.Slice):
            rest.append(value.op.start)
        if others or late_in(rest) or any(batch in symbols_in(size) for size in rest):
            return False
        axes = [None] * len(value.operands) if axis is None else _operand_axes(value, axis, batch)
        if axes is None:
            return False
        for operand, each in zip(value.operands, axes, strict=True):
            reads.setdefault(operand, set()).add(each)
    return True


def _operand_axes(value: Value, axis: int, batch: Atom) -> Axes | None:
    match value.op:
        case ir.Input():
            return [] if axis == 0 else None
        case ir.Constant():
            return []
        case ir.Result():
            return [axis]
        case ir.Expand() if value.operands[0].shape[axis] == 1:
            return [None]
        case Called() as op:
            is_by_rows = axis == 0 and op.KEEPS_ROWS_APART
            return [0 if _has(x, batch) else None for x in value.operands] if is_by_rows else None
    return value.op.operand_axes(value, axis, batch.size)


def _has(value: Value, batch: Atom) -> bool:
    return any(batch in symbols_in(size) for size in value.shape[:1])
