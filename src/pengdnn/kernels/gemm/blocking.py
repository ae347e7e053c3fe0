"""Block and tile sizes. They follow from K, N and the target, and never from the batch."""

from dataclasses import dataclass

from pengdnn.jit.size import Size, ceil_div, maximum, round_up
from pengdnn.targets import Target

FLOAT_BYTES = 4
K_UNROLL = 4
# Independent sums that keep the FMA pipes of any of our targets busy for a single row.
_ONE_ROW_VECTORS = 8


@dataclass(frozen=True)
class Blocking:
    target: Target
    k: Size
    n: Size

    @property
    def kc(self) -> int:
        """The depth of a block. A known K is cut evenly, so that no block is a sliver."""
        # A panel streams from L2. On Zen 3, blocks that fit L1 were 5% slower for the extra
        # passes over C, and so was prefetching by hand.
        most = self.target.l2 // 8 // (self.target.nr * FLOAT_BYTES) // 16 * 16
        if not isinstance(self.k, int):  # B is packed on the fly, which should stay in L1.
            return max(self.target.l1 // 2 // (self.target.nr * FLOAT_BYTES), 128)
        if self.k <= most:
            return max(self.k, 1)
        blocks = -(-self.k // most)
        return -(-self.k // (blocks * 16)) * 16

    @property
    def k_blocks(self) -> Size:
        """An empty K still has one, in which the post-ops run."""
        return maximum(ceil_div(self.k, self.kc), 1)

    @property
    def mc(self) -> int:
        """As many rows of A as fit in half of L2."""
        mr = self.target.mr
        return max(self.target.l2 // 2 // (self.kc * FLOAT_BYTES) // mr, 1) * mr

    @property
    def group(self) -> int:
        """The columns that the widest tile covers, and the unit in which threads share columns."""
        return max(_ONE_ROW_VECTORS * self.target.lanes, 2 * self.target.nr)

    @property
    def groups(self) -> Size:
        return ceil_div(self.n, self.group)

    @property
    def panel_floats(self) -> int:
        return self.kc * self.target.nr

    @property
    def block_floats(self) -> Size:
        return round_up(self.n, self.target.nr) * self.kc

    @property
    def packed_floats(self) -> Size:
        return self.k_blocks * self.block_floats

    def tile_columns(self, rows: int) -> int:
        """Fewer rows leave registers for more panels, up to the main tile's number of sums."""
        columns = self.group
        while rows * columns > self.target.mr * self.target.nr:
            columns //= 2
        return columns
