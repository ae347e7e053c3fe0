"""Makes values, with NumPy's shape rules. Equal values are made once.

Sizes that cannot be compared yet become checks, which the program makes on every run.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from pengdnn.ir.graph import Check, Graph, Output
from pengdnn.ir.ops import sources
from pengdnn.ir.ops.calls import Measure
from pengdnn.ir.ops.elementwise import Constant, Map
from pengdnn.ir.ops.joins import Concat, Repeat
from pengdnn.ir.ops.lookups import Gather
from pengdnn.ir.ops.products import MatMul
from pengdnn.ir.ops.reductions import Reduce, Softmax
from pengdnn.ir.ops.views import Assume, Expand, Reshape, Slice, ToShape, Transpose
from pengdnn.ir.value import Op, Value, ViewOp, with_size
from pengdnn.jit.dtypes import HANDLES, DType
from pengdnn.jit.size import Shape, Size, broadcast, late_symbol, product
from pengdnn.kernels.formula import (
    BEFORE_A_STEP,
    FUNCTIONS,
    Apply,
    Formula,
    FormulaBuilder,
    Input,
    Literal,
)
from pengdnn.kernels.gemm import SUMS
from pengdnn.kernels.reductions.reduce import REDUCERS

_MOST_COUNTED = 2**31 - 1


class Unsupported(ValueError):
    """No kernel does this, or the operands do not fit together. The message says which."""


def is_constant(value: Value) -> bool:
    return isinstance(value.op, Constant)


class Builder:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.checks: list[Check] = []
        self.label = "the graph"
        """What errors call the operation being built."""
        self.is_exact = False
        """Whether the operation being built leads to a step, such as a floor or a comparison."""
        self.measures: dict[Value, None] = {}
        self._late: dict[Value, Size] = {}
        self._numbers: dict[Size, Value] = {}
        self._made: dict[object, Value] = {}

    def graph(self, *outputs: Value, declared: Sequence[Output] = ()) -> Graph:
        declared = declared or [Output(f"output {i}") for i in range(len(outputs))]
        conditions = tuple(self.checks), tuple(self.measures)
        return Graph(tuple(self.inputs), outputs, tuple(declared), *conditions)

    @contextmanager
    def operation(self, label: str, is_exact: bool) -> Iterator[None]:
        """One of a host's. Its operands may be built meanwhile."""
        outer = self.label, self.is_exact
        self.label, self.is_exact = label, is_exact
        try:
            yield
        finally:
            self.label, self.is_exact = outer

    def make(self, op: Op, *operands: Value) -> Value:
        """The op's result, or the first of them."""
        if (op, operands) not in self._made:
            types = op.infer(*operands)
            types = types if isinstance(types, list) else [types]
            is_known = all(isinstance(size, int) for each in types for size in each.shape)
            is_static = is_known and op.is_static(*operands)
            self._made[op, operands] = Value(
                op, operands, types[0].dtype, types[0].shape, is_static
            )
        return self._made[op, operands]

    def results(self, op: Op, *operands: Value) -> list[Value]:
        first = self.make(op, *operands)
        others = range(1, len(first.result_types))
        return [first, *(self.make(sources.Result(index), first) for index in others)]

    def input(
        self,
        name: str,
        dtype: DType,
        shape: Shape,
        is_weight: bool = False,
        strides: Shape | None = None,
    ) -> Value:
        """Names must differ."""
        self.inputs.append(self.make(sources.Input(name, dtype, shape, is_weight, strides)))
        return self.inputs[-1]

    def constant(self, number: float, dtype: DType = DType.F32, shape: Shape = ()) -> Value:
        if dtype in HANDLES:
            raise Unsupported("it makes strings of a number")
        terms = FormulaBuilder()
        formula = terms.formula(terms.add(Literal.of(number, dtype)))
        return self.make(Constant(formula, shape))

    def iota(self, length: Size, dtype: DType) -> Value:
        return self.make(sources.Iota(length, dtype))

    def require(self, actual: Size, expected: Size, what: str, may_be_one: bool = False) -> None:
        if actual == expected or (may_be_one and actual == 1):
            return
        if isinstance(actual, int) and isinstance(expected, int):
            raise Unsupported(f"{what}: {actual} and {expected}")
        self.checks.append(Check(f"{self.label}: {what}", actual, expected, may_be_one))

    def measure(self, number: Value, limit: int = _MOST_COUNTED) -> Size:
        """An integer scalar as a late size. A request in which it is past the limit is a misfit."""
        if number not in self._late:
            self._late[number] = late_symbol(len(self._late))
            self._numbers[self._late[number]] = number
            self._measure(number, self._late[number], limit, f"a size is not from 0 to {limit:,}")
        return self._late[number]

    def measured(self, size: Size) -> Value | None:
        """The number that a late size was made of."""
        return self._numbers.get(size)

    def require_number(self, number: Value, size: Size, what: str) -> None:
        """A request in which the scalar is not equal to the size is a misfit."""
        self._measure(number, size, None, what)

    def _measure(self, number: Value, size: Size, limit: int | None, what: str) -> None:
        op = Measure(size, limit, f"{self.label}: {what}")
        self.measures[self.make(op, self.cast(self.reshape(number, ()), DType.I64))] = None

    # Views

    def view(self, op: ViewOp, x: Value) -> Value:
        """It checks nothing, unlike the methods that follow."""
        if isinstance(x.op, Constant):
            return self.make(Constant(x.op.formula, self.make(op, x).shape))
        if isinstance(op, ToShape) and op.shape == x.shape:
            return x
        if isinstance(op, Reshape | Expand) and type(x.op) is type(op):
            return self.view(op, x.operands[0])
        return self.make(op, x)

    def reshape(self, x: Value, shape: Shape) -> Value:
        if product(shape) != product(x.shape):
            flat = self.reshape(x, (product(x.shape),))
            x = self.assume(flat, (product(shape),), "a reshape changes the element count")
        return self.view(Reshape(shape), x)

    def insert_axis(self, x: Value, axis: int) -> Value:
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if sorted(order) != list(range(x.rank)):
            raise Unsupported(f"{list(order)} is no permutation of {x.rank} axes")
        if isinstance(x.op, Transpose):
            return self.transpose(x.operands[0], [x.op.order[axis] for axis in order])
        shape, moving = tuple(x.shape[a] for a in order), [a for a in order if x.shape[a] != 1]
        if moving == sorted(moving):
            return self.reshape(x, shape)
        return self.view(Transpose(tuple(order)), x)

    def swap_last(self, x: Value) -> Value:
        return self.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])

    def slice(self, x: Value, axis: int, start: Size, length: Size, step: int = 1) -> Value:
        """The caller keeps it within bounds."""
        if (start, length, step) == (0, x.shape[axis], 1):
            return x
        return self.view(Slice(axis, start, length, step), x)

    def flip(self, x: Value, axis: int) -> Value:
        return self.slice(x, axis, x.shape[axis] - 1, x.shape[axis], -1)

    def expand(self, x: Value, shape: Shape) -> Value:
        if x.rank > len(shape):
            raise Unsupported(f"rank {x.rank} does not broadcast to rank {len(shape)}")
        x = self.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)
        for own, goal in zip(x.shape, shape, strict=True):
            self.require(own, goal, "sizes do not broadcast", may_be_one=True)
        return self.view(Expand(shape), x)

    def repeat(self, x: Value, axis: int, count: Size) -> Value:
        shape = with_size(x.shape, axis, x.shape[axis] * count)
        if 1 in (x.shape[axis], count) or is_constant(x):
            return self.view(Expand(shape), x)
        return self.make(Repeat(axis, count), x)

    def assume(self, x: Value, shape: Shape, what: str) -> Value:
        if x.rank != len(shape):
            raise Unsupported(f"{what}: rank {x.rank} and rank {len(shape)}")
        for own, goal in zip(x.shape, shape, strict=True):
            self.require(own, goal, what)
        return self.view(Assume(shape), x)

    # Kernels

    def apply(self, function: str, *arguments: Value | float) -> Value:
        """A function of `kernels.formula`. A plain number takes the type of the last value."""
        kind = next(a.dtype for a in reversed(arguments) if isinstance(a, Value))
        if kind not in FUNCTIONS[function].takes:
            raise Unsupported(f"no {function} kernel for {kind.name.lower()}")
        if self.is_exact and kind is DType.F32:
            function = BEFORE_A_STEP.get(function, function)
        values = [a if isinstance(a, Value) else self.constant(a, kind) for a in arguments]
        if function == "add" and kind.is_integer and values[1] is self.constant(0, kind):
            return values[0]
        shape = broadcast_shape([value.shape for value in values])
        terms, operands, positions = FormulaBuilder(), {}, []  # type: ignore[var-annotated]
        for value in (self.expand(value, shape) for value in values):
            if isinstance(value.op, Constant):
                positions.append(terms.inline(value.op.formula, int))
            else:
                positions.append(terms.add(Input(operands.setdefault(value, len(operands)))))
        formula = terms.formula(terms.add(Apply(function, tuple(positions))))
        return self.make(Map(formula) if operands else Constant(formula, shape), *operands)

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.apply(f"to_{dtype.name.lower()}", x)

    def cast_as_hosts_do(self, x: Value, dtype: DType) -> Value:
        """It differs from `cast` for a float that no such integer holds."""
        if x.dtype.is_float and dtype.is_integer:
            return self.apply(f"to_hosts_{dtype.name.lower()}", self.cast(x, DType.F32))
        return self.cast(x, dtype)

    def add_all(self, values: Iterable[Value]) -> Value:
        return reduce(lambda a, b: self.apply("add", a, b), values)

    def copy(self, x: Value) -> Value:
        return self.make(Map(), x)

    def matmul(self, a: Value, b: Value) -> Value:
        """Bytes give I32, and all else F32. A `b` that was cast to F32 is read as it was."""
        if (a.dtype, b.dtype) not in SUMS:
            names = dict.fromkeys(x.dtype.name.lower() for x in (a, b))
            raise Unsupported(f"no matmul kernel for {' by '.join(names)}")
        b = self._before_widening(b)
        if min(a.rank, b.rank) < 2:
            raise Unsupported("a matmul operand has fewer than two axes")
        depth, what = _simplest([a.shape[-1], b.shape[-2]]), "the inner sizes of a product differ"
        a = self.assume(a, with_size(a.shape, -1, depth), what)
        b = self.assume(b, with_size(b.shape, -2, depth), what)
        batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
        a = self.expand(a, batch + a.shape[-2:])
        if product(b.shape[:-2]) == 1:
            b = self.reshape(b, b.shape[-2:])
        else:
            b = self.expand(b, batch + b.shape[-2:])
        return self.make(MatMul(), a, b)

    def _before_widening(self, x: Value) -> Value:
        if isinstance(x.op, ViewOp):
            narrow = self._before_widening(x.operands[0])
            return x if narrow is x.operands[0] else self.view(x.op, narrow)
        is_cast = x.op == Map(Formula((Input(0), Apply("to_f32", (0,)))))
        return x.operands[0] if is_cast and (x.dtype, x.operands[0].dtype) in SUMS else x

    def reduce(self, reducer: str, x: Value, axis: int) -> Value:
        if x.dtype not in REDUCERS[reducer].takes:
            raise Unsupported(f"no {reducer} kernel for {x.dtype.name.lower()}")
        if x.shape[axis] == 1:
            return x
        return self.make(Reduce(reducer, axis), x)

    def softmax(self, x: Value, axis: int) -> Value:
        if x.dtype is not DType.F32:
            raise Unsupported(f"no softmax kernel for {x.dtype.name.lower()}")
        return self.make(Softmax(axis), x)

    def gather(self, table: Value, ids: Value, axis: int = 0) -> Value:
        if not ids.dtype.is_integer or table.rank == 0:
            raise Unsupported("a lookup needs a table and integer ids")
        return self.make(Gather(axis, self.label), table, ids)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        if len({(part.rank, part.dtype) for part in parts}) != 1:
            raise Unsupported("the parts of a concat differ in rank or type")
        common = tuple(map(_simplest, zip(*(part.shape for part in parts), strict=True)))
        what = "the parts of a concat differ in size"
        parts = [self.assume(p, with_size(common, axis, p.shape[axis]), what) for p in parts]
        return parts[0] if len(parts) == 1 else self.make(Concat(axis), *parts)


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(broadcast(*sizes) for sizes in zip(*padded, strict=True))


def _simplest(equal_sizes: Sequence[Size]) -> Size:
    def complexity(size: Size) -> int:
        return 0 if isinstance(size, int) else 1 + sum(map(repr(size).count, "*+("))

    return min(equal_sizes, key=complexity)
