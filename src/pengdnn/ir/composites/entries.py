"""Flat vectors whose length depends on the data, and the lists and selections that they come from.

Each function gives a value that can be computed as it stands. But a reader that sees how it was
made can go back to the lists, or to the entries before a selection, and then no flat vector is
made and no length is measured.
"""

from collections.abc import Callable

from pengdnn import ir
from pengdnn.ir import Builder, Value
from pengdnn.ir.ops.encodings import Encode, encoded
from pengdnn.ir.ops.lists import Coordinates, Items, Totals, TruePositions
from pengdnn.ir.ops.numbers import scalar
from pengdnn.ir.value import Type, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size
from pengdnn.kernels.formula import Apply, Input

_INTEGER_CASTS = [(Input(0), Apply(name, (0,))) for name in ("to_i32", "to_i64")]


def count_of(build: Builder, lists: Value) -> Size:
    return build.measure(build.results(Totals(), lists)[0])


def longest_of(build: Builder, lists: Value) -> Size:
    return build.measure(build.results(Totals(), lists)[1])


def items_of(build: Builder, lists: Value, dtype: DType, shape: Shape = ()) -> Value:
    """`shape` is that of one item."""
    return build.make(Items(Type(dtype, shape), build.label, count_of(build, lists)), lists)


def coordinates_of(build: Builder, lists: Value) -> Value:
    return build.make(Coordinates(count_of(build, lists)), lists)


def true_positions(build: Builder, mask: Value) -> Value:
    return items_of(build, build.make(TruePositions(), mask), DType.I64)


def column(build: Builder, matrix: Value, number: int) -> Value:
    return build.reshape(build.slice(matrix, 1, number, 1), matrix.shape[:1])


def as_int64(build: Builder, size: Size) -> Value:
    return scalar(build, size, DType.I64)


def uncast(x: Value) -> Value:
    """Positions or lengths, before any change of integer type, or of how a size is written."""
    while True:
        is_cast = isinstance(x.op, ir.Map) and x.op.formula.terms in _INTEGER_CASTS
        if not ((is_cast and x.operands[0].dtype.is_integer) or is_renaming(x)):
            return x
        (x,) = x.operands


def is_renaming(x: Value) -> bool:
    """Whether it only gives a vector's length another name, which a check compares with its own."""
    return isinstance(x.op, ir.Assume | ir.Expand) and x.rank == 1 and x.operands[0].shape != (1,)


def whose_first_column(x: Value) -> Value | None:
    match uncast(x):
        case Value(ir.Reshape(), (Value(ir.Slice(1, 0, 1), (matrix,)),), _, (_,)) if (
            matrix.rank == 2
        ):
            return matrix
    return None


def selector_of(positions: Value) -> Value | None:
    """The lists whose items the positions are."""
    return (
        positions.operands[0] if isinstance(positions.op, Items) and positions.rank == 1 else None
    )


def before_selection(
    build: Builder,
    x: Value,
    positions: Value,
    length: Size,
    source: Callable[[Value], Value | None],
    may_look_up: bool = False,
) -> Value | None:
    """If `x` is computed entry by entry from gathers by `positions`: the same on `length` entries.

    `source` says what stands for each gathered value. A lookup is followed only on request, as it
    could fail on an entry that the selection leaves out.
    """

    def is_leaf(value: Value) -> bool:
        return value.is_static or _is_gather_by(value, positions) or not _entrywise(value)

    def remade(value: Value) -> Value | None:
        op, shape = value.op, with_size(value.shape, 0, length) if value.rank else ()
        if _is_gather_by(value, positions):
            return source(value.operands[0])
        if isinstance(op, ir.Constant):
            return build.make(ir.Constant(op.formula, shape))
        if isinstance(op, ir.Expand) and value.operands[0].shape[0] == 1:
            return build.view(ir.Expand(shape), value.operands[0])
        own = _entrywise(value)
        operands = [made[each] if each in own else each for each in value.operands]
        if not own or None in operands or (isinstance(op, ir.Gather) and not may_look_up):
            return None
        first, *others = filter(None, operands)
        if isinstance(op, ir.Reshape | ir.Expand | ir.Assume):
            return build.view(type(op)(shape), first)
        if isinstance(op, Encode):
            return encoded(build, first, op.encoding, *others, gives=op.gives)
        return build.view(op, first) if isinstance(op, ir.Slice) else build.make(op, first, *others)

    made: dict[Value, Value | None] = {}
    stack = [x]
    while stack:
        value = stack[-1]
        if missing := [v for v in _entrywise(value) if v not in made and not is_leaf(value)]:
            stack += missing
        else:
            made[stack.pop()] = None if value.is_static else remade(value)
    return made[x]


def _is_gather_by(value: Value, positions: Value) -> bool:
    return isinstance(value.op, ir.Gather) and value.op.axis == 0 and value.operands[1] is positions


def _entrywise(value: Value) -> tuple[Value, ...]:
    """The operands of which each entry, along axis 0, makes one of the value's. Or none."""
    match value.op:
        case ir.Map():
            return value.operands
        case Encode(is_of_lists=False):
            return value.operands[:1]
        case ir.Gather(0) if value.operands[1].rank:
            return value.operands[1:]
        case ir.Slice(axis=axis) | ir.Reduce(axis=axis) if axis:
            return value.operands
        case ir.Reshape() if value.shape[:1] == value.operands[0].shape[:1] != ():
            return value.operands
        case ir.Assume() | ir.Expand() if value.operands[0].shape[:1] not in ((), (1,)):
            return value.operands
    return ()
