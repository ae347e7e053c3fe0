"""Rewrites a simplified graph to read narrow tables and to multiply by narrow weights."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import accumulate

from pengdnn import ir
from pengdnn.ir import Graph, Value
from pengdnn.ir.ops.pooled import PooledLookup
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import product
from pengdnn.kernels.gemm import ThinGemm, multiplier_for
from pengdnn.kernels.gemm.multipliers import HalfSums
from pengdnn.kernels.lookups.pooled import Pooling
from pengdnn.passes.rectified import is_rectified
from pengdnn.passes.rewriting import Rewriter
from pengdnn.passes.wide_copies import are_few
from pengdnn.precision.gate import PRECISIONS
from pengdnn.precision.readings import READINGS
from pengdnn.precision.rows import BYTE_LIMIT, NIBBLES, stored_width
from pengdnn.targets import Target

# Rounding a row costs about as much as 32 columns of its product. Estimated, not measured.
_LEAST_ROUNDED_COLUMNS, _LEAST_ROUNDED_DEPTH = 128, 64
_MOST_INTEGER_DEPTH = 2**31 // BYTE_LIMIT**2  # Beyond it, a sum could overflow.
_GAIN_FROM_SKIPPING = 1.45  # Measured on Zen 2, with 55% of the activations zero.
_HALF_LIMIT = 16.0  # Of both factors, so that no run of sums in f16 can overflow.
_TINY = 1e-30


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


def forms_for(layer: Value, dtype: DType, targets: Collection[Target]) -> list[Form]:
    """The forms worth having for a layer on these CPUs, the fastest last."""
    depth, columns = weights_shape(layer)
    repays = depth >= _LEAST_ROUNDED_DEPTH and columns >= _LEAST_ROUNDED_COLUMNS
    half_sums: HalfSums = "if faster" if dtype is DType.F16 else "never"
    gain = min(multiplier_for(target, dtype, dtype, half_sums).gain for target in targets)
    # Only a product with f32 activations skips their zeros.
    to_beat = _GAIN_FROM_SKIPPING if is_rectified(layer.operands[0]) else 1
    overflows = dtype is DType.I8 and depth > _MOST_INTEGER_DEPTH
    is_faster = repays and gain > to_beat and not overflows
    return list(Form) if is_faster else [Form.NOTHING, Form.WEIGHTS]


def has_wide_copies(graph: Graph) -> bool:
    """Whether its layers with narrow weights alone will also hold them in f32."""
    return are_few(layer.operands[1] for layer in layers_of(graph))


def weights_dtype(dtype: DType, has_wide_copy: bool) -> DType:
    """Beside f32 activations. In a cache, widening bytes costs more than their size saves."""
    return DType.BF16 if dtype is DType.I8 and has_wide_copy else dtype


def table_dtypes(width: int, precision: str) -> list[DType]:
    """The types worth having for a table, the smallest last."""
    if (dtype := PRECISIONS[precision]) is not DType.I8:
        return [dtype]
    if width == 1:  # A byte and its scale are as large as this, and coarser.
        return [DType.F16]
    return [dtype, NIBBLES] if precision == "int4" and width % 2 == 0 else [dtype]


def lowered(
    graph: Graph, dtype: DType, forms: Sequence[Form], tables: Mapping[Value, DType]
) -> Graph:
    """`forms` is by layer. The graph takes one more input: the ranges from `switchable`."""
    build = _Lowerer(graph, dtype, "if faster")
    return build.rewritten(lambda i, a, w: build.layer(i, a, w, forms[i]), tables)


def switchable(graph: Graph, dtype: DType, choices: Sequence[Sequence[Form]]) -> Graph:
    """One graph in which to try every choice of forms, for a graph that has layers.

    It takes two more inputs, the ranges and each layer's form. One more output measures the
    ranges: for each layer in turn, the largest magnitude in each column of its input.
    """
    build, measured = _Lowerer(graph, dtype, "always"), []
    forms = build.input("forms", DType.I32, (len(build.layers),))

    def every_form(index: int, a: Value, w: Value) -> Value:
        rows = build.reshape(a, (product(a.shape[:-1]), a.shape[-1]))
        measured.append(build.reshape(build.largest(rows, 0), a.shape[-1:]))
        result, wanted = build.matmul(a, w), build.slice(forms, 0, index, 1)
        for form in choices[index][1:]:
            is_wanted = build.apply("equal", wanted, int(form))
            result = build.apply("select", is_wanted, build.layer(index, a, w, form), result)
        return result

    new = build.rewritten(every_form, {})
    outputs = (*new.outputs, build.concat(measured, 0))
    return replace(new, outputs=outputs, declared=(*new.declared, ir.Output("measured ranges")))


class _Lowerer(Rewriter):
    def __init__(self, graph: Graph, dtype: DType, half_sums: HalfSums) -> None:
        super().__init__()
        self.half_sums = half_sums
        self.source, self.dtype, self.layers = graph, dtype, layers_of(graph)
        self.alone = weights_dtype(dtype, has_wide_copies(graph))
        self.starts = [0, *accumulate(weights_shape(layer)[0] for layer in self.layers)]
        self.ranges = self.input("ranges", DType.F32, (self.starts[-1],), is_weight=True)

    def rewritten(
        self, layer: Callable[[int, Value, Value], Value], tables: Mapping[Value, DType]
    ) -> Graph:
        made = {value: value for value in self.source.inputs}
        for table, dtype in tables.items():
            rows, width = table.shape
            assert isinstance(table.op, ir.Input) and isinstance(width, int)
            shape = rows, stored_width(width, dtype)
            made[table] = self.make(replace(table.op, dtype=dtype, shape=shape))
        for value in self.source.values():
            operands = [made[operand] for operand in value.operands]
            if value in self.layers:
                made[value] = layer(self.layers.index(value), *operands)
            elif isinstance(value.op, ir.Gather) and value.operands[0] in tables:
                self.label = value.op.label
                made[value] = self._lookup(*operands)
            elif isinstance(value.op, PooledLookup) and value.operands[-1] in tables:
                pooling = replace(value.op.pooling, readings=READINGS.get(operands[-1].dtype, ()))
                made[value] = self.make(replace(value.op, pooling=pooling), *operands)
            elif value not in made:
                made[value] = self.remake(value, operands)
        inputs = (*map(made.__getitem__, self.source.inputs), *self.inputs)
        return replace(self.source.remade(made), inputs=inputs)

    def layer(self, index: int, a: Value, w: Value, form: Form) -> Value:
        if form is Form.NOTHING:
            return self.matmul(a, w)
        if self.dtype is DType.BF16 and form is Form.ACTIVATIONS_TOO:
            return self.matmul(self.cast(a, self.dtype), self.cast(w, self.dtype))
        if self.alone.is_float and form is Form.WEIGHTS:
            return self.matmul(a, self.cast(w, self.alone))
        a, w = self._balanced(a, w, self.slice(self.ranges, 0, self.starts[index], w.shape[0]))
        w, column_scales = self._scaled(w, 0)
        if form is Form.WEIGHTS:
            return self.apply("mul", self.matmul(a, w), column_scales)
        # Each row gets its own scale, so no request saturates or affects another's score.
        a, row_scales = self._scaled(a, a.rank - 1)
        op = ir.MatMul(half_sums=self.half_sums) if self.dtype is DType.F16 else ir.MatMul()
        sums = self.cast(self.make(op, a, w), DType.F32)
        return self.apply("mul", self.apply("mul", sums, column_scales), row_scales)

    def largest(self, x: Value, axis: int) -> Value:
        return self.reduce("max", self.apply("abs", x), axis)

    def _lookup(self, table: Value, ids: Value) -> Value:
        """Scaled rows are pools of one, whose kernel reads a row and its scale in one visit."""
        if table.dtype not in READINGS:
            return self.cast(self.gather(table, ids), DType.F32)
        pooling = Pooling("sum", 0, None, (), READINGS[table.dtype])
        column = self.reshape(ids, (product(ids.shape), 1))
        rows = self.make(PooledLookup(pooling, (None,), False, self.label), column, table)
        return self.reshape(rows, (*ids.shape, rows.shape[1]))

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

    def _scaled(self, x: Value, axis: int) -> tuple[Value, Value]:
        """`x` in the narrow type, and the scales that restore it: one for each line on the axis."""
        limit = _HALF_LIMIT if self.dtype.is_float else BYTE_LIMIT
        largest = self.apply("maximum", self.largest(x, axis), _TINY)
        scaled = self.apply("mul", x, self.apply("div", limit, largest))
        rounded = scaled if self.dtype.is_float else self.apply("round", scaled)
        return self.cast(rounded, self.dtype), self.apply("mul", largest, 1 / limit)
