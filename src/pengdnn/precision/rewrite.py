"""Rewrites a simplified graph to read narrow tables and to multiply by narrow weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import accumulate

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.ir.ops.pooled import PooledLookup
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.formula import Apply, Formula, Input, Literal
from pengdnn.kernels.gemm import ThinGemm
from pengdnn.passes.rewriting import Rewriter
from pengdnn.precision.rows import BYTE_LIMIT, SCALE_STEP

# Rounding a row costs about as much as 32 columns of its product. Estimated, not measured.
_LEAST_ROUNDED_COLUMNS, _LEAST_ROUNDED_DEPTH = 128, 64
_MOST_INTEGER_DEPTH = 2**31 // BYTE_LIMIT**2  # Beyond it, a sum could overflow.
_TINY = 1e-30
_ROW_SCALE = Formula(
    (Input(0), Literal.of(SCALE_STEP, DType.F32), Apply("mul", (0, 1)), Apply("exp", (2,)))
)


class Form(IntEnum):
    """How much of a layer is narrow."""

    NOTHING = 0
    WEIGHTS = 1
    ACTIVATIONS_TOO = 2


def tables_of(graph: Graph) -> dict[Value, bool]:
    """Matrices of weights whose rows are looked up, and whether that is their only use."""

    def is_lookup(user: Value | None, table: Value) -> bool:
        match user:
            case Value(PooledLookup() as op):
                # The parts of one table could only change together.
                return op.parts(user) == (table,) and user.operands.count(table) == 1
        return user is not None and isinstance(user.op, ir.Gather) and user.op.axis == 0

    consumers = graph.consumers()
    return {
        value: all(is_lookup(user, value) for user in consumers[value])
        for value in graph.inputs
        if value.is_static and value.dtype is DType.F32 and value.rank == 2
        if any(is_lookup(user, value) for user in consumers[value])
    }


def layers_of(graph: Graph) -> list[Value]:
    """Products with a matrix of weights. Thin ones are left out, as they would save nothing."""
    return [
        value
        for value in graph.values()
        if isinstance(value.op, ir.MatMul) and value.dtype is DType.F32 and not value.is_static
        if (w := value.operands[1]).is_static and w.rank == 2 and all(w.shape)
        if w.shape[1] not in ThinGemm.COLUMNS
    ]


def weights_shape(layer: Value) -> tuple[int, int]:
    depth, columns = layer.operands[1].shape
    assert isinstance(depth, int) and isinstance(columns, int)
    return depth, columns


def forms_for(shape: tuple[int, int], dtype: DType) -> list[Form]:
    """The forms worth having for a layer, the fastest last."""
    depth, columns = shape
    repays = depth >= _LEAST_ROUNDED_DEPTH and columns >= _LEAST_ROUNDED_COLUMNS
    has_product = dtype is DType.BF16 or (dtype is DType.I8 and depth <= _MOST_INTEGER_DEPTH)
    return list(Form) if repays and has_product else [Form.NOTHING, Form.WEIGHTS]


def table_dtype(width: int, dtype: DType) -> DType:
    """A table of one column takes f16 for int8: a byte and its scale are as large, and coarser."""
    return DType.F16 if dtype is DType.I8 and width == 1 else dtype


def lowered(
    graph: Graph, dtype: DType, forms: Sequence[Form], tables: Mapping[Value, DType]
) -> Graph:
    """`forms` is by layer. The graph takes one more input: the ranges from `switchable`."""
    build = _Lowerer(graph, dtype)
    return build.rewritten(lambda i, a, w: build.layer(i, a, w, forms[i]), tables)


def switchable(graph: Graph, dtype: DType) -> Graph:
    """One graph in which to try every choice of forms, for a graph that has layers.

    It takes two more inputs, the ranges and each layer's form. One more output measures the
    ranges: for each layer in turn, the largest magnitude in each column of its input.
    """
    build, measured = _Lowerer(graph, dtype), []
    forms = build.input("forms", DType.I32, (len(build.layers),))

    def every_form(index: int, a: Value, w: Value) -> Value:
        rows = build.reshape(a, (product(a.shape[:-1]), a.shape[-1]))
        measured.append(build.reshape(build.largest(rows, 0), a.shape[-1:]))
        result, wanted = build.matmul(a, w), build.slice(forms, 0, index, 1)
        for form in forms_for(weights_shape(build.layers[index]), dtype)[1:]:
            is_wanted = build.apply("equal", wanted, int(form))
            result = build.apply("select", is_wanted, build.layer(index, a, w, form), result)
        return result

    new = build.rewritten(every_form, {})
    outputs = (*new.outputs, build.concat(measured, 0))
    return replace(new, outputs=outputs, declared=(*new.declared, ir.Output("measured ranges")))


class _Lowerer(Rewriter):
    def __init__(self, graph: Graph, dtype: DType) -> None:
        super().__init__()
        self.source, self.dtype, self.layers = graph, dtype, layers_of(graph)
        self.starts = [0, *accumulate(weights_shape(layer)[0] for layer in self.layers)]
        self.ranges = self.input("ranges", DType.F32, (self.starts[-1],), is_weight=True)

    def rewritten(
        self, layer: Callable[[int, Value, Value], Value], tables: Mapping[Value, DType]
    ) -> Graph:
        made = {value: value for value in self.source.inputs}
        for table, dtype in tables.items():
            rows, width = table.shape
            assert isinstance(table.op, ir.Input)
            shape = rows, width + (dtype is DType.I8)
            made[table] = self.make(replace(table.op, dtype=dtype, shape=shape))
        for value in self.source.values():
            operands = [made[operand] for operand in value.operands]
            if value in self.layers:
                made[value] = layer(self.layers.index(value), *operands)
            elif isinstance(value.op, ir.Gather) and value.operands[0] in tables:
                self.label = value.op.label
                made[value] = self._lookup(*operands)
            elif isinstance(value.op, PooledLookup) and value.operands[-1] in tables:
                scale = _ROW_SCALE if operands[-1].dtype is DType.I8 else None
                op = replace(value.op, pooling=replace(value.op.pooling, scale=scale))
                made[value] = self.make(op, *operands)
            elif value not in made:
                made[value] = self.remake(value, operands)
        inputs = (*map(made.__getitem__, self.source.inputs), *self.inputs)
        return replace(self.source.remade(made), inputs=inputs)

    def layer(self, index: int, a: Value, w: Value, form: Form) -> Value:
        if form is Form.NOTHING:
            return self.matmul(a, w)
        if self.dtype is not DType.I8:
            a = self.cast(a, self.dtype) if form is Form.ACTIVATIONS_TOO else a
            return self.matmul(a, self.cast(self.cast(w, self.dtype), DType.F32))
        a, w = self._balanced(a, w, self.slice(self.ranges, 0, self.starts[index], w.shape[0]))
        w, column_scales = self._in_bytes(w, 0)
        if form is Form.WEIGHTS:
            return self.apply("mul", self.matmul(a, self.cast(w, DType.F32)), column_scales)
        # Each row gets its own scale, so no request saturates or affects another's score.
        a, row_scales = self._in_bytes(a, a.rank - 1)
        sums = self.cast(self.matmul(a, w), DType.F32)
        return self.apply("mul", self.apply("mul", sums, column_scales), row_scales)

    def largest(self, x: Value, axis: int) -> Value:
        return self.reduce("max", self.apply("abs", x), axis)

    def _lookup(self, table: Value, ids: Value) -> Value:
        def columns(start: int, count: int) -> Value:
            return self.cast(self.gather(self.slice(table, 1, start, count), ids), DType.F32)

        width = table.shape[1]
        assert isinstance(width, int)
        if table.dtype is not DType.I8:
            return columns(0, width)
        values = columns(0, width - 1)
        scales = self.make(ir.Map(_ROW_SCALE), columns(width - 1, 1))
        return self.apply("mul", values, scales)

    def _balanced(self, a: Value, w: Value, ranges: Value) -> tuple[Value, Value]:
        """The same product, with each input column's magnitude shared evenly with its weights.

        Otherwise one raw count beside embeddings would take all 8 bits, on both sides.
        """
        weights = self.apply("maximum", self.reshape(self.largest(w, 1), ranges.shape), _TINY)
        factors = self.apply("mul", self.apply("sqrt", ranges), self.apply("rsqrt", weights))
        return (
            self.apply("mul", a, self.apply("div", 1.0, factors)),
            self.apply("mul", w, self.insert_axis(factors, 1)),
        )

    def _in_bytes(self, x: Value, axis: int) -> tuple[Value, Value]:
        """`x` in int8, and the scales that restore it, one for each line along the axis."""
        largest = self.apply("maximum", self.largest(x, axis), _TINY)
        scaled = self.apply("mul", x, self.apply("div", BYTE_LIMIT, largest))
        scales = self.apply("mul", largest, 1 / BYTE_LIMIT)
        return self.cast(self.apply("round", scaled), DType.I8), scales
