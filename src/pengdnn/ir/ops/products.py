"""Matrix products."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from pengdnn.ir.ops.elementwise import TakesPostOps
from pengdnn.ir.value import Axes, Op, Tile, Type, Value, expect, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, product
from pengdnn.kernels.gemm import FMA, SUMS, Gemm, Multiplier, Pack, ThinGemm
from pengdnn.kernels.gemm.either import Either
from pengdnn.kernels.gemm.multipliers import HalfSums
from pengdnn.kernels.gemm.skipping import SkippingGemm
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, Divisible, Kernel


@dataclass(frozen=True)
class MatMul(TakesPostOps):
    """a @ b, where b is one matrix or has a's batch axes."""

    form: Literal["wide", "packed", "thin"] = "wide"
    """The kernel: tiles on a plain b, tiles on a Packed b, or dot products."""
    columns: Size | None = None
    """Of a packed b, whose shape no longer tells."""
    half_sums: HalfSums = "never"
    """A rewrite may drop it, which only makes the result more accurate."""

    own_operands = 2

    def own_type(self, *operands: Value) -> Type:
        a, b = operands
        columns = b.shape[-1] if self.columns is None else self.columns
        return Type(SUMS[a.dtype, b.dtype], with_size(a.shape, -1, columns))

    def verify(self, value: Value) -> None:
        super().verify(value)
        a, b, *_ = value.operands
        expect((self.form == "packed") == (self.columns is not None), "packing hides the columns")
        expect(b.rank <= 2 or b.shape[:-2] == a.shape[:-2], "b is one matrix or has a's batch axes")
        expect(self.form == "packed" or a.shape[-1] == b.shape[-2], "the inner sizes agree")
        expect(self.form != "thin" or b.shape[-1] in ThinGemm.COLUMNS, "a thin b has few columns")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        if axis == value.rank - 1:
            return None
        is_batched = value.operands[1].rank > 2 and axis < value.rank - 2
        return [axis, axis if is_batched else None, *(axis for _ in value.operands[2:])]

    def multiply_adds(self, value: Value) -> Size:
        return product(value.shape) * value.operands[0].shape[-1]

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        out, (a, b), rest = tile.out, tile.operands[:2], tile.operands[2:]
        if self.form == "thin":
            yield ThinGemm(out, a, b, rest, self.formula)
            return
        is_packed = self.form == "packed"
        gemm = Gemm(out, a, b, is_packed, rest, self.formula, None, FIRST_UNIT, LAST_UNIT)
        gemm = replace(gemm, half_sums=self.half_sums)
        words = gemm.workspace_words(tile.target)
        yield replace(gemm, workspace=tile.workspace(words)) if words else gemm


@dataclass(frozen=True)
class RectifiedMatMul(TakesPostOps):
    """A layer whose input comes from a ReLU, and so is likely to be mostly zeros.

    It takes a, packed weights, and whether those are all finite.
    """

    columns: Size

    own_operands = 3

    def own_type(self, *operands: Value) -> Type:
        return Type(DType.F32, with_size(operands[0].shape, -1, self.columns))

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        axes = [axis, None, None, *(axis for _ in value.operands[3:])]
        return axes if axis < value.rank - 1 else None

    def multiply_adds(self, value: Value) -> Size:
        return product(value.shape) * value.operands[0].shape[-1]

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        a, b, is_finite, *rest = tile.operands
        gemm = SkippingGemm(
            tile.out, a, b, True, tuple(rest), self.formula, None, FIRST_UNIT, LAST_UNIT, is_finite
        )
        yield replace(gemm, workspace=tile.workspace(gemm.workspace_words(tile.target)))


@dataclass(frozen=True)
class WithWideCopy(Op):
    """A layer on packed narrow weights. Its last operand is the same numbers, packed in f32."""

    inner: MatMul | RectifiedMatMul

    def infer(self, *operands: Value) -> Type:
        return self.inner.infer(*operands[:-1])

    def verify(self, value: Value) -> None:
        self.inner.verify(self._own(value))
        expect(value.operands[-1].shape == value.operands[1].shape, "both are packed alike")

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        axes = self.inner.operand_axes(self._own(value), axis, items)
        return axes and [*axes, None]

    def multiply_adds(self, value: Value) -> Size:
        return self.inner.multiply_adds(self._own(value))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        a, weights, *rest, copy = tile.operands
        (narrow,), (wide,) = (
            self.inner.lower(replace(tile, operands=(a, b, *rest))) for b in (weights, copy)
        )
        assert isinstance(narrow, Divisible) and isinstance(wide, Divisible)
        yield Either(tile.out, narrow, wide)

    def _own(self, value: Value) -> Value:
        return replace(value, op=self.inner, operands=value.operands[:-1])


@dataclass(frozen=True)
class Packed(Op):
    """A matrix in the order in which the GEMM reads it: flat, or a row for each of a stack."""

    size: Size
    """Of one matrix, with its padding."""
    multiplier: Multiplier = FMA

    def infer(self, *operands: Value) -> Type:
        (b,) = operands
        return Type(b.dtype, (*b.shape[:-2], 1, self.size) if b.rank > 2 else (self.size,))

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        yield Pack(tile.out, tile.operands[0], self.multiplier)
