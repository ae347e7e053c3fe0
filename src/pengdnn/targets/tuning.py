"""The numbers that decide how fast generated code is on a CPU, and where each one came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self


@dataclass(frozen=True)
class Origin:
    """The evidence for a tuned number. A guess is a number with no measurement on record."""

    kind: Literal["measured", "modelled", "published", "guess"]
    source: str = ""
    """The CPU that was measured, the model that was run, or whose figure it is."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Plain integers. None of them can show in a result."""

    l1: int
    """Bytes of a core's L1 data cache."""
    l2: int
    """Bytes of a core's L2 cache."""

    # Matrix products
    mr: int
    """Rows of the main GEMM tile."""
    nr: int
    """Columns of the main GEMM tile, and of a panel of packed weights. Whole vectors."""
    one_row_vectors: int
    """Vectors of sums in the tile for a single row: enough to keep the FMA pipes busy."""
    thin_rows: int
    """Rows that a thin product takes together. At most a vector's lanes."""
    panels_in_l2: int
    """How many KC x NR panels fit in L2, which sets KC. On Zen 3, panels that fit in L1 were 5%
    slower, because C is then read and written more often."""
    least_prefetched_depth: int
    """The least KC at which the next panel is prefetched. On Zen 3 that gains up to 12% above this
    depth, and loses 2% well below it."""
    unpacked_streams: int
    """How many rows of an unpacked B the hardware prefetches side by side. On Zen 3, both 8 and 32
    were slower."""
    longest_serial_post_ops: int
    """Post-ops of up to this many instructions are emitted one vector after another. The CPU
    overlaps them by itself, and interleaving them would spill registers."""
    skips_zeros_below: int
    """A layer after a ReLU skips its input's zeros if less than this percentage is nonzero."""
    least_skipping_depth: int
    """The least K for which counting those zeros pays."""
    most_skipping_rows: int
    """The most rows whose zeros are counted together."""
    skipping_unroll: int
    """Nonzeros in one iteration of such a layer's loop."""
    most_rows_on_narrow_weights: int
    """More rows than these read the weights' f32 copy, if there is one."""

    # Convolution and pooling
    convolution_block_tiles: int
    """GEMM tiles in a block of output pixels. On Zen 3, anything from 8 to 48 is as fast, and small
    blocks are easier for threads to share."""
    least_skipped_channels: int
    """The fewest input channels for which it pays to test whether a tap reads only padding."""
    window_vectors: int
    """Vectors of channels in a depthwise or pooling tile. On Zen 3, fewer lose more by striding
    through memory than they gain by sharing loads."""
    one_pixel_vectors: int
    """The same, for a tile of a single pixel at an edge or under a large window."""
    large_window_taps: int
    """The taps from which a window is large: it reads too many streams to take little of each."""
    most_unrolled_taps: int
    """The most taps along the last axis whose loop is unrolled."""
    least_prefetched_l2s: int
    """A depthwise layer prefetches if its input is this many times larger than L2. That is up to
    1.6x as fast out of cache, and a fifth slower for an input that L3 holds."""
    depthwise_bytes_ahead: int
    """How far ahead it prefetches."""
    longest_prefetched_stride: int
    """The longest stride at which it prefetches its input."""

    # Other kernels
    elementwise_vectors: int
    """Vectors in one iteration of an elementwise loop."""
    longest_unrolled_formula: int
    """A formula of more instructions than this takes one vector in an iteration."""
    transpose_band: int
    """Columns of a transpose whose cache lines are held while the rows go by. Whole vectors."""
    longest_transposed_formula: int
    """A formula of more instructions than this reads transposed operands lane by lane. Transposing
    in registers repeats its code for each row, and it costs more than its loads anyway."""
    bag_ids_ahead: int
    """How many ids ahead an embedding bag prefetches table rows."""
    gather_prefetched_lines: int
    """Cache lines of each row that a gather prefetches. The hardware follows a longer row."""
    running_vectors: int
    """Vectors of lines that a cumulative sum or product advances together."""

    # First estimates of cost, for kernels that wait for memory
    gather_cycles_per_id: int
    """A gather's cycles for each id beyond copying its row, with several cache misses in flight."""
    bag_cycles_per_id: int
    """The same for an embedding bag."""
    scatter_cycles_per_id: int
    """The same for a sum into the rows that ids name."""

    # Splitting a stage into tasks
    least_micro_tiles: int
    """However little cache there is, a tile may have this many times MR rows. Fewer would not pay
    for streaming the weights past them."""
    least_tile_elements: int
    """The fewest elements in a tile without products, so that its loops are not mostly tails."""
    fork_cycles: int
    """The cost of a fork and join, where the helper is awake."""
    short_tiles: int
    """A stage ends with this many short tiles for each thread. On Zen 3 they cost 0.5% where both
    cores are equally fast, and gain 2 to 6% on a shared host."""
    short_tiles_in_share: int
    """A short tile is at most a thread's share of the batch divided by this."""

    # The runtime's use of threads
    least_shared_cycles: int
    """A phase whose estimated cost is below this runs on the calling thread."""
    cycles_per_thread: int
    """Beyond two threads, a phase gets one for each of these cycles."""
    cycles_to_wake_thread: int
    """The cost of waking one thread of a team that can only be woken as a whole."""
    never_shared_work: int
    """A run of fewer estimated cycles than this ends before a helper could start."""
    always_shared_work: int
    """A run of this many repays any wake-up. Between the two, the runtime times both ways."""

    origins: Mapping[str, Origin] = field(compare=False, repr=False)
    """For each field above, by name."""

    @classmethod
    def of(cls, groups: Mapping[Origin, Mapping[str, int]]) -> Self:
        """From all of its numbers, grouped by their origin."""
        numbers = {name: n for group in groups.values() for name, n in group.items()}
        origins = {name: origin for origin, group in groups.items() for name in group}
        return cls(**numbers, origins=origins)

    def revised(self, origin: Origin, **numbers: int) -> Self:
        """With some numbers changed. The others keep their origins, so a number that was measured
        on one CPU still shows as that CPU's in the record of another."""
        return replace(self, **numbers, origins={**self.origins, **dict.fromkeys(numbers, origin)})
