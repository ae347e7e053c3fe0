"""Embedding bags. A table has any float type, or is u8 in the row-wise int8 format."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.matching import call_of
from pengdnn.ir.ops.sources import Iota
from pengdnn.ir.value import Axes, Op, Tile, Type, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size, minimum
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel, Passed
from pengdnn.kernels.lookups.bag import ROW_TRAILER, Bags, Mode, Offsets


@dataclass(frozen=True)
class EmbeddingBag(Op):
    """Of a table, ids, then weights if it has them, and then offsets if the ids are flat."""

    mode: Mode
    is_weighted: bool
    type: Type
    label: str = field(compare=False)
    padding: int | None = None

    def infer(self, *operands: Value) -> Type:
        return self.type

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        def guard(label: str, operand: int) -> Guard:
            return tile.guard(FaultKind.BAD_ID, label, tile.value.operands[operand])

        table, ids, *rest = tile.operands
        weights = rest.pop(0) if self.is_weighted else None
        offsets = Offsets(rest[0], guard(f"the offsets of {self.label}", -1)) if rest else None
        first = Passed(tile.first)
        settings = first, self.mode, guard(self.label, 1), self.padding
        yield Bags(tile.out, table, ids, weights, offsets, *settings)

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        if axis != 0:
            return None
        along = 0 if value.operands[1].rank == 2 else None
        return [None, *[along] * (len(value.operands) - 1)]


def embedding_bag(
    build: Builder,
    table: Value,
    ids: Value,
    offsets: Value | None,
    mode: Mode = "sum",
    weights: Value | None = None,
    *,
    bags: Size | None = None,
    dtype: DType = DType.F32,
    padding: int | None = None,
) -> Value:
    """[bags, width], where bag b holds ids[offsets[b]:offsets[b + 1]], or ids[b] without offsets.

    `bags` is one less than the offsets by default. If it is as many, the last bag ends with the
    ids. With weights, the mean divides by their sum and sqrtn by the root of their squares' sum.
    An id that is `padding` counts for nothing.
    """
    is_quantized = table.dtype is DType.U8
    if table.rank != 2 or not (table.dtype.is_float or is_quantized) or not dtype.is_float:
        raise Unsupported("an embedding bag needs a matrix of floats or of row-wise int8")
    width = table.shape[1] - ROW_TRAILER * is_quantized
    if is_quantized and not (isinstance(width, int) and width >= 0):
        raise Unsupported("a row-wise int8 table needs a known width, with its scales")
    if not ids.dtype.is_integer or ids.rank != (1 if offsets else 2):
        raise Unsupported("an embedding bag needs integer ids: flat with offsets, or a matrix")
    if offsets and (not offsets.dtype.is_integer or offsets.rank != 1):
        raise Unsupported("an embedding bag needs a vector of integer offsets")
    if weights and not weights.dtype.is_float:
        raise Unsupported("an embedding bag needs float weights")
    if offsets and bags == offsets.shape[0] and (length := _even_length(ids, offsets)):
        shape = offsets.shape[0], length
        weights = weights and build.assume(weights, ids.shape, "the ids and their weights differ")
        ids, weights, offsets = (
            build.reshape(ids, shape),
            weights and build.reshape(weights, shape),
            None,
        )
    if offsets:
        entries = offsets.shape[0]
        if bags is None:
            build.require(minimum(entries, 1), 1, "there are no offsets")
            bags = entries - 1
        build.require(entries - bags + 1, 2, "the offsets do not fit the bags", may_be_one=True)
    else:
        bags = ids.shape[0]
    weights = weights and build.assume(weights, ids.shape, "the ids and their weights differ")
    operands = filter(None, (table, ids, weights, offsets))
    op = EmbeddingBag(mode, weights is not None, Type(dtype, (bags, width)), build.label, padding)
    return build.make(op, *operands)


def _even_length(ids: Value, offsets: Value) -> int | None:
    """If the offsets only cut a flattened matrix back into its rows, as PyTorch's do."""
    match call_of(offsets):
        case "mul", [Value(Iota(count)), int(length)] if (count * length,) == ids.shape:
            return length
    return None
