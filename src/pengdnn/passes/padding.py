"""Leaves out the padding at the end of each sequence, wherever it cannot reach a result.

It goes back from the outputs, and finds for each value how many of a sequence's first positions are
read: by a pick, as an attention's visible keys, as a loop's steps, or through a mask.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.ir.ops.loops import Loop
from pengdnn.ir.ops.places import Pick
from pengdnn.ir.ops.sequences import Attention, Prefix
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product, typical
from pengdnn.passes.guarded import guarded
from pengdnn.passes.positions import Along, operands_along
from pengdnn.passes.rewriting import Rewriter

# With fewer elements at a position, a call for each sequence costs more than it leaves out.
_LEAST_ELEMENTS = 8
_COSTLY = ir.MatMul, ir.RectifiedMatMul, ir.WithWideCopy, Attention, Loop


@dataclass(frozen=True)
class _Need:
    along: Along
    readers: tuple[Value, ...]
    """Each gives lengths. The greatest count."""


def without_padding(graph: Graph) -> Graph:
    values, build, made = graph.values(), Rewriter(), dict[Value, Value]()
    needs, useful = _needs(graph, build), set[Value]()
    for value, need in needs.items():
        if need and isinstance(value.op, _COSTLY):
            useful.update(need.readers)
    if not useful:
        return graph

    @cache
    def lengths(readers: tuple[Value, ...]) -> Value:
        # Lengths rest on masks and positions, which are needed whole, and so stay as they are.
        each = dict.fromkeys(build.cast(_lengths(build, reader), DType.I32) for reader in readers)
        return reduce(lambda a, b: build.apply("maximum", a, b), each)

    for value in values:
        operands, need = [made[operand] for operand in value.operands], needs.get(value)
        if need and not useful.issuperset(need.readers):
            need = None
        if need and isinstance(value.op, Loop):
            least = build.apply("minimum", operands[0], lengths(need.readers))
            made[value] = build.make(value.op, least, *operands[1:])
        elif need and _is_worth_cutting(value, need.along):
            assert need.along.batch_axis is not None
            op = Prefix(value.op, need.along.batch_axis, need.along.axis)
            made[value] = build.make(op, *operands, lengths(need.readers))
        else:
            made[value] = build.remake(value, operands)
    return graph.remade(made)


def _needs(graph: Graph, build: Rewriter) -> dict[Value, _Need | None]:
    """None for a value of which all is computed."""
    needs: dict[Value, _Need | None] = dict.fromkeys(graph.roots)
    for value in reversed(graph.values()):
        own = needs[value]
        is_whole = value.op.IS_LOOKUP or value.is_static or value.dtype is not DType.F32
        inner = own and not is_whole and _passed_on(value, own)
        own = needs[value] = own if inner else None
        reads = inner or [None] * len(value.operands)
        for position, less in _own_needs(build, value, own):
            reads[position] = less
        for operand, need in zip(value.operands, reads, strict=True):
            needs[operand] = _merged(needs[operand], need) if operand in needs else need
    return needs


def _passed_on(value: Value, need: _Need) -> list[_Need | None] | None:
    match value:
        case Value(ir.Result(index), (Value(Loop(states=states)),)):
            return [need] if index >= states and need.along == (0, 1) else None
        case Value(Loop()):  # Only its sequences are read. A reader of a state needs it whole.
            return [None] * len(value.operands) if need.along == (0, 1) else None
    inner = operands_along(value, need.along)
    return None if inner is None else [replace(need, along=a) if a else None for a in inner]


def _own_needs(build: Rewriter, value: Value, own: _Need | None) -> Iterator[tuple[int, _Need]]:
    """For the operands of which the value itself reads less than it is asked for."""
    match value.op:
        case Pick(batch_axis, axis):
            yield 0, _Need(Along(batch_axis, axis), (value,))
        case ir.Slice(axis, int(), 1) if 0 < axis < value.rank - 1:
            yield 0, _Need(Along(0, axis), (value,))
        case Loop() as op:
            is_masked = not isinstance(value.operands[0].op, ir.Expand | ir.Constant)
            need = own or (_Need(Along(0, 1), (value,)) if is_masked else None)
            for number in range(op.first_sequence, op.first_shared):
                yield from [(1 + number, need)] if need else []
        case Attention(_, is_causal, reach_axis):
            is_prefix = own and own.along.axis == value.rank - 2
            need = own if is_causal and is_prefix else None
            if reach_axis is not None:
                need = _Need(Along(reach_axis, value.rank - 2), (value,))
            yield from ((position, need) for position in (1, 2) if need)
        case _ if not own and (found := guarded(build, value)):
            yield from (
                (position, _Need(Along(0, found.axis), (value,))) for position in found.operands
            )


def _merged(a: _Need | None, b: _Need | None) -> _Need | None:
    if not a or not b or a.along != b.along:
        return None
    return _Need(a.along, tuple(dict.fromkeys(a.readers + b.readers)))


def _lengths(build: Rewriter, reader: Value) -> Value:
    match reader.op:
        case Pick():
            return build.apply("add", reader.operands[1], 1)
        case ir.Slice(_, int(start)):
            return build.constant(start + 1, DType.I32, reader.shape[:1])
        case Loop():
            return reader.operands[0]
        case Attention():
            return reader.operands[-1]
    found = guarded(build, reader)
    assert found
    return found.lengths(build)


def _is_worth_cutting(value: Value, along: Along) -> bool:
    if isinstance(value.op, ir.ViewOp | ir.Assembly | ir.Result) or not value.operands:
        return False
    largest = max((value, value.operands[0]), key=lambda x: typical(product(x.shape)))
    positions = value.shape[along.axis] * value.shape[along.batch_axis or 0]
    return typical(product(largest.shape)) >= _LEAST_ELEMENTS * typical(positions)
