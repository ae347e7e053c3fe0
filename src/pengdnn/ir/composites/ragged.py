"""Between lists and the other ways to say where rows end: lengths, splits and row numbers."""

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.ir.composites.entries import column, coordinates_of, selector_of, uncast
from pengdnn.ir.composites.movement import padded
from pengdnn.ir.ops.lists import Lengths, Spans, TruePositions
from pengdnn.ir.ops.totals import RunningTotal, running_total
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, maximum
from pengdnn.kernels.formula import Apply, Formula, Input, Literal

_DIFFERENCE, _LESS = (
    ir.Map(Formula((Input(0), Input(1), Apply(name, (0, 1))))) for name in ("sub", "less")
)


def lengths_of(build: Builder, lists: Value) -> Value:
    return build.reshape(build.view(Lengths(1, 1, 1), lists), lists.shape[:1])


def splits_of(build: Builder, lists: Value, dtype: DType) -> Value:
    """Where each list starts among all the items, and then where the last ends."""
    ends = running_total(build, "add", build.cast(lengths_of(build, lists), dtype), 0)
    return padded(build, ends, 0, 1, 0, build.constant(0, dtype))


def row_numbers(build: Builder, lists: Value) -> Value:
    return column(build, coordinates_of(build, lists), 0)


def spans_between(build: Builder, splits: Value) -> Value:
    """Lists with these splits. Their items are for `Cut` to give."""
    (entries,) = splits.shape
    rows = entries - 1
    if not _summed(splits):
        rows = maximum(rows, 0)
        build.require(rows + 1, entries, "there are no splits")
        build.require_number(build.slice(splits, 0, 0, 1), 0, "the splits do not start at 0")
    ends, starts = (build.slice(splits, 0, start, rows) for start in (1, 0))
    return spans_of(build, build.apply("sub", ends, starts))


def spans_of(build: Builder, lengths: Value) -> Value:
    """Lists of these lengths. If the lengths were read off lists, it gives those."""
    source = uncast(lengths)
    if source.op == _DIFFERENCE:
        match tuple(map(uncast, source.operands)):
            case Value(ir.Slice(0, 1, n, 1), (splits,)), Value(ir.Slice(0, 0, _, 1), (same,)) if (
                splits is same and n == splits.shape[0] - 1
            ):
                source = _summed(splits) or source
    match source:
        case Value(ir.Reshape(), (Value(Lengths(), (lists,)),)) if source.shape == lengths.shape:
            return lists
    return build.make(Spans(build.label), build.cast(lengths, DType.I64))


def _summed(splits: Value) -> Value | None:
    """The lengths from which the splits were made."""
    match uncast(splits):
        case Value(
            ir.Concat(0),
            (Value(ir.Constant(Formula((Literal() as first,)), (1,))), Value(op, (lengths,))),
        ) if first.value == 0 and isinstance(op, RunningTotal) and op.function == "add":
            return uncast(lengths)
    return None


def repeated_rows(build: Builder, table: Value, positions: Value) -> Value | None:
    """If the gather is how TensorFlow spells a repeat: the same, with nothing padded.

    That tiles each row as often as the most repeated one, and drops the surplus by a mask.
    """
    match selector_of(positions), table:
        case (
            Value(TruePositions(), (Value(ir.Reshape(), (Value(op, _, _, (n, most)) as mask,)),)),
            Value(ir.Reshape(), (Value(ir.Expand(), (rows,)) as tiled,)),
        ) if op == _LESS and (tiled.shape, rows.shape) == (
            (n, most, *table.shape[1:]),
            (n, 1, *table.shape[1:]),
        ):
            steps, lengths = map(_beneath_broadcast, mask.operands, ((1, most), (n, 1)))
        case _:
            return None
    if not (steps and isinstance(steps.op, ir.Iota) and lengths and lengths.rank == 1):
        return None
    if not _is_largest(build, most, lengths):
        return None
    lists = spans_of(build, build.expand(lengths, (n,)))
    numbers, rows = row_numbers(build, lists), build.reshape(rows, (n, *table.shape[1:]))
    return (
        build.cast(numbers, rows.dtype)
        if isinstance(rows.op, ir.Iota)
        else build.gather(rows, numbers)
    )


def _beneath_broadcast(x: Value, shape: tuple[Size, Size]) -> Value | None:
    source = x.operands[0] if isinstance(x.op, ir.Expand) else x
    return _unshaped(source) if source.shape == shape else None


def _unshaped(x: Value) -> Value:
    """The last vector from which only shapes and integer types lead to x."""
    while isinstance((x := uncast(x)).op, ir.Reshape) and x.operands[0].rank <= x.rank:
        (x,) = x.operands
    return x


def _is_largest(build: Builder, size: Size, lengths: Value) -> bool:
    match build.measured(size):
        case Value(ir.Map(Formula((Input(), Literal() as floor, Apply("maximum")))), (peak,)):
            peak = uncast(peak).root
            is_peak = peak.op == ir.Reduce("max", 0) and _unshaped(peak.operands[0]) is lengths
            return floor.value == 0 and is_peak
    return False
