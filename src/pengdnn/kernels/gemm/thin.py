"""Products with one or two columns, as dot products. Vectors run along K, as N cannot fill one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

from pengdnn.jit import memory
from pengdnn.jit.code import Code, less
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, product
from pengdnn.jit.vector import Variable, Vec, constant, merge_each
from pengdnn.kernels.formula import Formula
from pengdnn.kernels.gemm.blocking import LONGEST_CHAIN
from pengdnn.kernels.gemm.multipliers import SUMS, multiply_add
from pengdnn.kernels.gemm.tile import Result
from pengdnn.kernels.gemm.wide import matrices
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.loops import Spot, strips
from pengdnn.kernels.reductions.sums import in_pieces
from pengdnn.kernels.view import View
from pengdnn.targets import Target

# These two fix the order of the sums, so they are the same for every CPU.
_SUMS_PER_ROW = 2
_PIECE = 32  # Steps in each piece of a long K. See `reductions.sums`.


@dataclass(frozen=True)
class ThinGemm(Kernel):
    """out = formula(a @ b, operands)."""

    COLUMNS = (1, 2)

    out: View
    a: View
    b: View
    operands: tuple[View, ...]
    formula: Formula

    def emit(self, code: Code) -> None:
        drifts = SUMS[self.a.dtype, self.b.dtype] is DType.F32
        most = code.target.tuning.thin_rows
        for a, b, result in matrices(code, self.a, self.b, self.out, self.formula, self.operands):
            whole = code.let(a.shape[0] // most * most)
            for is_long in code.branch(drifts and less(LONGEST_CHAIN, b.shape[0]), likely=False):
                for start, stop, rows in (0, whole, most), (whole, a.shape[0], 1):
                    for row in code.loop(start, stop, rows):
                        _dot_products(code, a, b, result, row, rows, is_long)

    def cycles(self, target: Target) -> Size:
        return product(self.out.shape) * (4 + ceil_div(self.a.shape[-1], target.lanes))


def _dot_products(
    code: Code, a: View, b: View, result: Result, row: Size, rows: int, is_long: bool
) -> None:
    depth, columns = b.shape
    assert isinstance(columns, int)
    chains, kind = _SUMS_PER_ROW // columns, SUMS[a.dtype, b.dtype]
    sums = {
        (i, j): [Variable(code, kind) for _ in range(chains)]
        for i in range(rows)
        for j in range(columns)
    }
    partials = [partial for chain in sums.values() for partial in chain]
    for partial in partials:
        partial.set(constant(code, 0, kind))

    def load(view: View, spot: Spot) -> Vec:
        vector = cast(spot.load(view), kind)
        is_whole = spot.count == code.target.lanes
        return vector if is_whole else memory.first_lanes(code, spot.count).select(vector, 0)

    for group in (
        _long_strips(code, depth, chains, partials) if is_long else strips(code, depth, chains)
    ):
        for chain, (k, count) in enumerate(group):
            weights = [load(b, Spot(code, (k, j), 0, count)) for j in range(columns)]
            for i in range(rows):
                inputs = load(a, Spot(code, (row + i, k), 1, count))
                for j in range(columns):
                    partial = sums[i, j][chain]
                    partial.set(multiply_add(partial.get(), weights[j], inputs))

    for j in range(columns):
        totals = [reduce(add, (partial.get() for partial in sums[i, j])) for i in range(rows)]
        result.finish([(Spot(code, (row, j), 0, rows), merge_each(totals, add))])


def _long_strips(
    code: Code, depth: Size, chains: int, sums: Sequence[Variable]
) -> Iterator[list[tuple[Size, Size]]]:
    """As `strips`, but the sums are set aside in pieces, which keeps a long sum accurate."""
    lanes = code.target.lanes
    done = code.let(depth // (chains * lanes) * (chains * lanes))
    for k in in_pieces(code, done, chains * lanes, sums, _PIECE, keeps_error=True):
        yield [(k + i * lanes, lanes) for i in range(chains)]
    for ((k, count),) in strips(code, depth - done):
        yield [(done + k, count)]
