"""The k best of each row, also of a product that is never written whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pengdnn.ir.builder import Builder, Unsupported
from pengdnn.ir.ops.calls import Called
from pengdnn.ir.ops.products import MatMul
from pengdnn.ir.value import Axes, Op, Tile, Type, Value, with_size
from pengdnn.jit.dtypes import DType
from pengdnn.jit.program import FaultKind
from pengdnn.jit.size import Size, minimum, product
from pengdnn.kernels.gemm import Blocking
from pengdnn.kernels.kernel import Kernel, Passed, undivided
from pengdnn.kernels.lookups.places import PutEach
from pengdnn.kernels.reductions import best
from pengdnn.kernels.reductions.best import COLUMNS, FIRST_COLUMN, FIRST_ROW, ROWS, STRETCH, Best
from pengdnn.kernels.view import View


@dataclass(frozen=True)
class Order:
    is_largest: bool
    is_stable: bool
    """Equal scores keep their order. Otherwise they come as from PyTorch's sort."""
    refuses_nan: bool = False
    """A row with NaN makes a misfit. Otherwise NaN is above any number."""


@dataclass(frozen=True)
class RankingFunctions(Called):
    FUNCTION = "ranking_functions"

    order: Order

    def infer(self, *operands: Value) -> Type:
        return Type(DType.I64, (2,))

    def constants(self, tile: Tile) -> tuple[object, ...]:
        return self.order.is_largest, self.order.is_stable


@dataclass(frozen=True)
class TopK(Op):
    """Scores and positions, best first. It takes `RankingFunctions`, and a matrix of scores."""

    k: Size
    order: Order
    label: str = field(compare=False)

    def infer(self, *operands: Value) -> list[Type]:
        return [Type(dtype, (operands[1].shape[0], self.k)) for dtype in (DType.F32, DType.I64)]

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None, 0] if axis == 0 else None

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        x = tile.operands[1]
        words = Best.ranking_words(self.k, x.shape[1])
        scores = x.slice(0, FIRST_ROW, ROWS).slice(1, FIRST_COLUMN, COLUMNS)
        yield self._kernel(
            tile, scores, (), x.shape[1], _rankings(tile.workspace(2 * words), 1, words)
        )

    def _kernel(
        self, tile: Tile, scores: View, makers: tuple[Kernel, ...], length: Size, rankings: View
    ) -> Kernel:
        label, guard = f"{self.label}: a row holds NaN", None
        if self.order.refuses_nan:
            guard = tile.guard(FaultKind.MISFIT, label, tile.value.operands[1])
        rest = self.order.is_largest, tile.operands[0], rankings, Passed(tile.first), guard
        return Best(tile.out, tile.outs[1], scores, makers, length, *rest)


@dataclass(frozen=True)
class TopKOfProduct(TopK):
    """For the scores, it takes a packed product's operands. A `Put`'s last two may follow."""

    product: MatMul
    put_label: str | None

    def operand_axes(self, value: Value, axis: int, items: Size) -> Axes | None:
        return [None, 0, None, *[0] * len(value.operands[3:])] if axis == 0 else None

    def multiply_adds(self, value: Value) -> Size:
        return product(value.operands[1].shape) * (self.product.columns or 0)

    def lower(self, tile: Tile) -> Iterator[Kernel]:
        target, length = tile.target, self.product.columns
        assert length is not None
        a, b, *rest = (
            view if number == 1 else view.slice(0, FIRST_ROW, ROWS)
            for number, view in enumerate(tile.operands[1:])
        )
        rest, put = (rest[:-2], rest[-2:]) if self.put_label else (rest, [])
        pitch, words = STRETCH + target.lanes, Best.ranking_words(self.k, length)
        room = tile.workspace(best.MOST_ROWS * (pitch + 2 * words))
        scores = replace(room, shape=(ROWS, COLUMNS), strides=(pitch, 1))
        panel = Blocking(target, a.shape[1], length).panel_size
        b = replace(b, offset=b.offset + FIRST_COLUMN // target.nr * panel)
        operands = a, b, *(view.slice(1, FIRST_COLUMN, COLUMNS) for view in rest)
        (gemm,) = self.product.lower(replace(tile, outs=(scores,), operands=operands))
        makers = [undivided(gemm, target)]
        if self.put_label:
            guard = tile.guard(FaultKind.BAD_ID, self.put_label, tile.value.operands[-2])
            first = Passed(tile.first + FIRST_ROW)
            makers.append(
                PutEach(scores, put[0], put[1], False, FIRST_COLUMN, length, first, guard)
            )
        rankings = _rankings(replace(room, offset=best.MOST_ROWS * pitch), best.MOST_ROWS, words)
        yield self._kernel(tile, scores, tuple(makers), length, rankings)


def top_k(build: Builder, x: Value, k: Size, order: Order) -> list[Value]:
    """Along the last axis. The positions are int64."""
    if x.dtype is not DType.F32 or not x.rank:
        raise Unsupported("only rows of floats have a kernel")
    build.require(minimum(k, x.shape[-1]), k, "k is more than a row has")
    rows = build.reshape(x, (product(x.shape[:-1]), x.shape[-1]))
    results = build.results(TopK(k, order, build.label), build.make(RankingFunctions(order)), rows)
    return [build.reshape(result, with_size(x.shape, -1, k)) for result in results]


def _rankings(floats: View, rows: int, words: Size) -> View:
    return View(floats.buffer, DType.I64, (rows, words), (words, 1), floats.offset // 2)
