from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pengdnn.ir import Builder, Graph, Value
from pengdnn.ir.ops import bags
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.kernels.lookups.bag import ROW_TRAILER, Mode
from pengdnn.ops import programs
from pengdnn.ops.arrays import (
    FLOATS,
    INTEGERS,
    Array,
    as_array,
    as_dense,
    as_typed,
    one_of,
    result_type,
)
from pengdnn.ops.calls import Call, run
from pengdnn.ops.graphs import Outline, finished, input_of, merged, outline

Table = tuple[DType, int, bool]
"""A table's type, the elements in its rows, and whether those are next to each other."""


def embedding(
    table: object, ids: object, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """table[ids], for ids of any shape. An id outside the table raises IndexError."""
    return run((_plan_lookup, dtype), (table, ids), out)


def embedding_bag(
    table: object,
    ids: object,
    offsets: object = None,
    mode: Mode = "sum",
    weights: object = None,
    *,
    dtype: DTypeLike | None = None,
    out: Array | None = None,
) -> Array:
    """Combines the table's rows for ids[offsets[b]:offsets[b + 1]] into row b of the result.

    Without offsets, each row of a matrix of ids is a bag. `weights` has one entry for each id.
    "mean" divides by the weights' sum, and "sqrtn" by the root of the sum of their squares.
    "max" takes no weights. An empty bag gives zeros. An id outside the table raises IndexError.
    """
    try:
        return run((_plan_bags, mode, dtype), (table, ids, offsets, weights), out)
    except IndexError:
        if offsets is not None:
            _check_order(
                as_dense(offsets, "offsets", INTEGERS), as_dense(ids, "ids", INTEGERS).size
            )
        raise


def sparse_matmul(
    a: Any, b: object, *, dtype: DTypeLike | None = None, out: Array | None = None
) -> Array:
    """a @ b, for a SciPy matrix or array in CSR format and a dense matrix."""
    if getattr(a, "format", None) != "csr" or len(a.shape) != 2:
        raise TypeError("a must be a SciPy matrix in CSR format; convert it with .tocsr()")
    dense = as_array(b, "b")
    if dense.ndim != 2 or len(dense) != a.shape[1]:
        raise ValueError(f"a of shape {a.shape} cannot multiply b of shape {dense.shape}")
    return run((_plan_product, dtype), (dense, a.indices, a.indptr, a.data), out)


def quantize_rows(table: object) -> NDArray[np.uint8]:
    """A table in the row-wise int8 format, which `embedding` and `embedding_bag` take.

    A row becomes one byte for each element, and then its scale and its minimum as float32. An
    element stands for byte * scale + minimum.
    """
    array = as_dense(table, "table")
    if array.ndim != 2 or not array.shape[1]:
        raise ValueError(f"table must be a matrix with columns, not of shape {array.shape}")
    steps, trailer = programs.executable(quantize_graph, outline(array)).run((array,))
    if not np.isfinite(trailer).all():
        row = np.isfinite(trailer).all(1).argmin()
        raise ValueError(f"row {row} of table has no finite range")
    return np.hstack([steps, trailer.view(np.uint8)])


def _plan_lookup(dtype: DTypeLike | None, table: object, ids: object) -> Call:
    rows, width, result = _table(table, dtype)
    numbers = as_dense(ids, "ids", INTEGERS)
    program = programs.executable(lookup_graph, _outline(rows), outline(numbers), result)
    return Call(program, {"table": rows, "ids": numbers}, (*numbers.shape, width), result)


def _plan_bags(
    mode: Mode,
    dtype: DTypeLike | None,
    table: object,
    ids: object,
    offsets: object,
    weights: object,
) -> Call:
    one_of(mode, "mode", get_args(Mode))
    rows, width, result = _table(table, dtype)
    inputs = {"table": rows, "ids": (numbers := as_dense(ids, "ids", INTEGERS))}
    if numbers.ndim != (2 if offsets is None else 1):
        raise ValueError(
            f"ids has shape {numbers.shape}, but must be a vector with offsets or a matrix without"
        )
    count = len(numbers)
    if offsets is not None:
        inputs["offsets"] = bounds = as_dense(offsets, "offsets", INTEGERS)
        if bounds.ndim != 1 or not bounds.size:
            raise ValueError(f"offsets has shape {bounds.shape}, but must have bags + 1 entries")
        count = len(bounds) - 1
    if weights is not None:
        if mode == "max":
            raise ValueError('mode "max" takes no weights')
        inputs["weights"] = factors = as_dense(weights, "weights")
        if factors.shape != numbers.shape:
            raise ValueError(f"weights has shape {factors.shape}, but ids has {numbers.shape}")
    others = tuple((name, outline(array)) for name, array in inputs.items())[1:]
    program = programs.executable(bags_graph, _outline(rows), others, mode, result)
    return Call(program, inputs, (count, width), result)


def _plan_product(
    dtype: DTypeLike | None,
    b: object,
    indices: object,
    indptr: object,
    data: object,
) -> Call:
    """Each row of a is a weighted bag of b's rows."""
    dense = as_dense(b, "b")  # Each row may be read many times, which repays a copy.
    call = _plan_bags("sum", dtype, dense, indices, indptr, as_dense(data, "a"))
    names = "b", "a.indices", "a.indptr", "a.data"
    return replace(call, inputs=dict(zip(names, call.inputs.values(), strict=True)))


def _table(table: object, dtype: DTypeLike | None) -> tuple[Array, int, DType]:
    """The table, not copied, and the width and type of the result."""
    rows = as_typed(table, "table", (*FLOATS, DType.U8))
    own = DType.of(rows.dtype)
    if rows.ndim != 2:
        raise ValueError(f"table must be a matrix, not of shape {rows.shape}")
    if own.is_float:
        return rows, rows.shape[1], result_type(dtype, own)
    if rows.shape[1] <= ROW_TRAILER:
        raise ValueError(f"table of shape {rows.shape} is uint8, but not from quantize_rows")
    rows = rows if _outline(rows)[2] else np.ascontiguousarray(rows)
    return rows, rows.shape[1] - ROW_TRAILER, result_type(dtype, DType.F32)


def _outline(table: Array) -> Table:
    is_dense = table.strides[1] == table.itemsize or table.shape[1] <= 1 or not table.size
    return DType.of(table.dtype), table.shape[1], is_dense


def _check_order(offsets: Array, ids: int) -> None:
    """Called after a fault in the kernel. Raises a clearer error if the offsets caused it."""
    is_bad = (offsets < np.append(0, offsets[:-1])) | (offsets > ids)
    if is_bad.any():
        at = is_bad.argmax()
        raise ValueError(
            f"offsets[{at}] = {offsets[at]}, but offsets must not fall, nor leave [0, {ids}]"
        ) from None


def _table_input(build: Builder, table: Table) -> Value:
    dtype, width, is_dense = table
    strides = symbol("table.pitch"), 1 if is_dense else symbol("table.step")
    return build.input("table", dtype, (symbol("table.rows"), width), strides=strides)


def lookup_graph(table: Table, ids: Outline, dtype: DType) -> Graph:
    build = Builder()
    build.label = "ids"
    rows, numbers = _table_input(build, table), input_of(build, "ids", ids)
    found = bags.embedding_bag(
        build, rows, merged(build, numbers, [numbers.rank]), None, dtype=dtype
    )
    return finished(build, found, dtype, (*numbers.shape, found.shape[1]))


def bags_graph(
    table: Table, others: tuple[tuple[str, Outline], ...], mode: Mode, dtype: DType
) -> Graph:
    build = Builder()
    build.label = "ids"
    rows = _table_input(build, table)
    given = {name: input_of(build, name, each) for name, each in others}
    offsets, weights = given.get("offsets"), given.get("weights")
    return build.graph(
        bags.embedding_bag(build, rows, given["ids"], offsets, mode, weights, dtype=dtype)
    )


def quantize_graph(table: Outline) -> Graph:
    build = Builder()
    x = build.cast(input_of(build, "table", table), DType.F32)
    least = build.reduce("min", x, 1)
    span = build.apply("sub", build.reduce("max", x, 1), least)
    # A constant row gives 0 / 0, which converts to the byte 0.
    fraction = build.apply("div", build.apply("sub", x, least), span)
    steps = build.cast(build.apply("round", build.apply("mul", fraction, 255.0)), DType.U8)
    return build.graph(steps, build.concat([build.apply("div", span, 255.0), least], 1))
