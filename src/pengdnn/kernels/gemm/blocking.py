"""Block and tile sizes. They follow from K, N, types and target, and never from the batch."""

from dataclasses import dataclass

from pengdnn.jit.code import Condition, less
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, ceil_div, maximum, round_up
from pengdnn.kernels.gemm.multipliers import FMA, Multiplier
from pengdnn.kernels.view import CACHE_LINE
from pengdnn.targets import Target

_WORD_BYTES = 4
LONGEST_CHAIN = 2048
"""The longest K that is summed as one chain. The rounding of a chain grows with its length."""
# A long K's blocks show in the result, so no tuned number sets them. An unknown K may be long.
_BLOCK_OF_LONG_K = 512
# For an unknown K, the words in one vector's columns of a block. Packed on the fly, it stays in L1.
_WORDS_PACKED_AHEAD, _WORDS_PACKED_LATE = 8192, 2048


@dataclass(frozen=True)
class Blocking:
    target: Target
    k: Size
    n: Size
    multiplier: Multiplier = FMA
    is_packed_ahead: bool = True

    @property
    def is_one_chain(self) -> Condition:
        """Whether K is one chain of additions. If not, each K block is summed by itself first."""
        if self.multiplier.longest_run:
            return False
        return self.multiplier.sums is not DType.F32 or less(self.k, LONGEST_CHAIN + 1)

    @property
    def kc(self) -> int:
        """The depth of a block. A known K is cut evenly, so that no block is very short."""
        target, per_word = self.target, self.multiplier.per_word
        if run := self.multiplier.longest_run:
            return run
        if not isinstance(self.k, int):
            words = _WORDS_PACKED_AHEAD if self.is_packed_ahead else _WORDS_PACKED_LATE
            return words // target.lanes * per_word
        # A long K's blocks are multiples of 64, so that `skipping` can end its chains alike.
        most, unit = _BLOCK_OF_LONG_K, 64
        if self.is_one_chain:
            rows = target.l2 // target.tuning.panels_in_l2 // (target.nr * _WORD_BYTES)
            most, unit = max(rows // 16, 1) * 16 * per_word, 16
        if self.k <= most:
            return -(-max(self.k, 1) // self.multiplier.depth) * self.multiplier.depth
        blocks = -(-self.k // most)
        return -(-self.k // (blocks * unit)) * unit

    @property
    def k_blocks(self) -> Size:
        """An empty K still has one block, in which the post-ops run."""
        return maximum(ceil_div(self.k, self.kc), 1)

    @property
    def mr(self) -> int:
        return -(-self.target.mr // self.multiplier.rows) * self.multiplier.rows

    @property
    def mc(self) -> int:
        """As many rows of A as fit in half of L2."""
        return max(self.target.l2 // 2 // (self.pitch * _WORD_BYTES) // self.mr, 1) * self.mr

    @property
    def pitch(self) -> int:
        """The words from one staged row of A to the next: an odd number of cache lines."""
        line = CACHE_LINE // _WORD_BYTES
        return (-(-self.kc // (self.multiplier.per_word * line)) | 1) * line

    @property
    def group(self) -> int:
        """The columns that the widest tile covers, and the unit in which threads share columns."""
        return max(self.target.tuning.one_row_vectors * self.target.lanes, 2 * self.target.nr)

    @property
    def groups(self) -> Size:
        return ceil_div(self.n, self.group)

    @property
    def panel_size(self) -> Size:
        """The elements in a panel of B. One that is packed on the fly holds only one K block."""
        depth = round_up(self.k, self.multiplier.depth) if self.is_packed_ahead else self.kc
        return depth * self.target.nr

    @property
    def packed_size(self) -> Size:
        return ceil_div(self.n, self.target.nr) * self.panel_size

    @property
    def prefetches(self) -> bool:
        """Whether a panel is long enough to be worth fetching while the one before is in use."""
        return (
            self.is_packed_ahead
            and self.multiplier.unroll > 1
            and self.kc >= self.target.tuning.least_prefetched_depth
        )

    def tile_columns(self, rows: int, widens: bool) -> int:
        """The width of a tile of `rows`. Fewer rows get more panels, up to MR x NR sums."""
        target, columns = self.target, self.group
        rows += -rows % self.multiplier.rows
        # Beside the sums: an element of each row, a vector of B, and what widening it takes.
        most = min(self.mr * target.nr, (target.registers - rows - 1 - widens) * target.lanes)
        while rows * columns > most and columns > target.nr:
            columns //= 2
        return columns
