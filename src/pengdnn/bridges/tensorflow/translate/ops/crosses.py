"""Crosses of dense, sparse and ragged columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from pengdnn.bridges.tensorflow.translate.ops.call import Call, Translator, valid
from pengdnn.bridges.tensorflow.translate.ops.ragged import rows_by_splits
from pengdnn.bridges.tensorflow.translate.ops.sparse import indices_in, sparse_tensor, values_for
from pengdnn.bridges.tensorflow.translate.ops.strings import salted
from pengdnn.bridges.translation import registrar
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.composites.entries import as_int64, column, items_of
from pengdnn.ir.composites.ragged import row_numbers, spans_of, splits_of
from pengdnn.ir.composites.rows import Arrangement
from pengdnn.ir.ops.crosses import MOST_COLUMNS, Cross
from pengdnn.ir.ops.encodings import Decimals, Encoding, Kind, encoded
from pengdnn.ir.ops.grids import GridCoordinates
from pengdnn.ir.ops.numbers import listed
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, minimum, product

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_FINGERPRINT = Encoding(Kind.HASH)
_ALL_BUCKETS = 2**63 - 1
_SEPARATOR = b"_X_"


@dataclass(frozen=True)
class _Column:
    entries: Value
    rows: Arrangement
    is_dense: bool = False


@translates("SparseCross")
def _sparse_cross(call: Call) -> list[Value]:
    call.ignore("internal_type")
    return _as_sparse(
        call, _plain_cross(call, list(_sparse_then_dense(call, len(call.node.inputs))))
    )


@translates("SparseCrossV2")
def _joined_cross(call: Call) -> list[Value]:
    columns = list(_sparse_then_dense(call, len(call.node.inputs) - 1))
    return _as_sparse(call, _joined(call.build, columns, call.constant(-1).item()))


@translates("SparseCrossHashed")
def _salted_cross(call: Call) -> list[Value]:
    buckets, is_strong, salt = (call.constant(position).tolist() for position in (-3, -2, -1))
    encoding = salted(_FINGERPRINT, salt) if is_strong else _FINGERPRINT

    def fingerprints(each: _Column) -> Value:
        if each.entries.dtype is not DType.STRING and each.is_dense and not is_strong:
            return each.entries
        # TensorFlow hashes as many of an integer's bytes as the number of its type has.
        return encoded(
            call.build,
            each.entries,
            replace(encoding, integer_bytes=4 * each.entries.dtype.is_integer),
        )

    columns = list(_sparse_then_dense(call, len(call.node.inputs) - 3))
    op = Cross(0, (), DType.I64, call.build.label, buckets=_divisor(buckets))
    return _as_sparse(call, _crossed(call.build, op, columns, fingerprints))


@translates("RaggedCross")
def _ragged_cross(call: Call) -> list[Value]:
    build, order = call.build, call.attr("input_order").s.decode()
    ragged, sparse = order.count("R"), order.count("S")
    if 2 * ragged + 3 * sparse + order.count("D") != len(call.node.inputs):
        raise Unsupported("its input_order does not fit its operands")
    kinds = {
        "R": (_Column(call[i], rows_by_splits(call, ragged + i)) for i in range(ragged)),
        "S": (_sparse(call, 2 * ragged + i, sparse) for i in range(sparse)),
        "D": (_dense(build, x) for x in call.values()[2 * ragged + 3 * sparse :]),
    }
    op, crosses = _plain_cross(call, [next(kinds[kind]) for kind in order])
    if min(op.widths) < 0:
        return [items_of(build, crosses, op.dtype), splits_of(build, crosses, call.dtype_of(1))]
    splits = build.apply("mul", build.iota(op.rows + 1, call.dtype_of(1)), product(op.widths))  # type: ignore[arg-type]
    return [build.reshape(crosses, (product(crosses.shape),)), splits]


def _sparse_then_dense(call: Call, end: int) -> Iterator[_Column]:
    count = call.attr("N").i
    yield from (_sparse(call, i, count) for i in range(count))
    yield from (_dense(call.build, call[i]) for i in range(3 * count, end))


def _sparse(call: Call, first: int, step: int) -> _Column:
    if len(shape := valid(call.sizes(first + 2 * step))) != 2:
        raise Unsupported("a column is not a matrix")
    indices = indices_in(call, first, shape)
    rows = Arrangement.of(call.build, column(call.build, indices, 0), shape[0], needs_order=True)
    return _Column(values_for(call, first + step, indices), rows)


def _dense(build: Builder, x: Value) -> _Column:
    if x.rank != 2:
        raise Unsupported("a column is not a matrix")
    count, width = x.shape
    numbers = column(build, build.make(GridCoordinates(x.shape)), 0)
    if not isinstance(width, int):
        numbers = row_numbers(
            build, spans_of(build, build.expand(as_int64(build, width), (count,)))
        )
    return _Column(
        build.reshape(x, (count * width,)), Arrangement.of(build, numbers, count, True), True
    )


def _plain_cross(call: Call, columns: Sequence[_Column]) -> tuple[Cross, Value]:
    build, seed, buckets = call.build, call.attr("hash_key").i, call.attr("num_buckets").i
    if not call.attr("hashed_output").b:
        return _joined(build, columns, _SEPARATOR)

    def fingerprints(each: _Column) -> Value:
        is_text = each.entries.dtype is DType.STRING
        return encoded(build, each.entries, _FINGERPRINT) if is_text else each.entries

    op = Cross(0, (), DType.I64, build.label, seed, _divisor(buckets))
    return _crossed(build, op, columns, fingerprints)


def _joined(build: Builder, columns: Sequence[_Column], separator: bytes) -> tuple[Cross, Value]:
    def texts(each: _Column) -> Value:
        is_text = each.entries.dtype is DType.STRING
        return each.entries if is_text else build.make(Decimals(), each.entries)

    return _crossed(
        build, Cross(0, (), DType.STRING, build.label, separator=separator), columns, texts
    )


def _divisor(buckets: int) -> int:
    return buckets if buckets > 0 else _ALL_BUCKETS


def _crossed(
    build: Builder, op: Cross, columns: Sequence[_Column], items: Callable[[_Column], Value]
) -> tuple[Cross, Value]:
    if not 0 < len(columns) <= MOST_COLUMNS:
        raise Unsupported(f"only up to {MOST_COLUMNS} columns have a kernel")
    count, operands, widths = columns[0].rows.count, [], []
    for each in columns:
        if each.entries.rank != 1 or each.entries.dtype not in (DType.I64, DType.STRING):
            raise Unsupported("a column holds neither strings nor int64")
        build.require(each.rows.count, count, "its columns differ in their number of rows")
        width = each.rows.width if isinstance(each.rows.width, int) else -1
        operands.append((each.rows.arranged if width >= 0 else each.rows.as_lists)(items(each)))
        widths.append(width)
    op = replace(op, rows=count, widths=tuple(widths))
    return op, build.make(op, *operands)


def _as_sparse(call: Call, cross: tuple[Cross, Value]) -> list[Value]:
    build, (op, crosses) = call.build, cross
    if call.dtype_of(1) is not op.dtype:
        raise Unsupported("its result's type does not fit its hashing")
    if min(op.widths) < 0:
        return sparse_tensor(build, crosses, op.dtype)
    build.require(minimum(op.rows, 1), 1, "a cross of no rows has no width")
    grid: Shape = crosses.shape
    flat = build.reshape(crosses, (product(grid),))
    return [build.make(GridCoordinates(grid)), flat, listed(build, grid, DType.I64)]
