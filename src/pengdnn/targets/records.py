"""Everything that the generators know about a CPU. They read these fields and never the name."""

from dataclasses import dataclass, replace
from typing import Literal

from pengdnn.targets.tuning import Origin, Tuning

KIB = 1024


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    arch: Literal["x86_64", "aarch64"]
    requires: tuple[str, ...]
    """What the loader must find on a CPU before it runs this code."""
    extensions: tuple[str, ...] = ()
    """Optional instructions for narrow products. A program requires only those that it uses."""
    known_extensions: tuple[str, ...]
    """The extensions that are worth using on a CPU that has them."""
    tuned_for: int = 0
    """For a record that describes one CPU, its `Cpu::model`."""

    llvm_cpu: str
    llvm_tune: str
    llvm_features: str
    vscale: int = 0
    """SVE's length in units of 128 bits, where LLVM should map fixed vectors onto it."""

    lanes: int
    """The f32 elements in a vector."""
    registers: int
    masks: Literal["none", "slow", "fast"]
    """Whether loads and stores can be predicated, and if that beats splitting them."""
    fma_lanes: int = 1
    """How many elements of A one register supplies, where FMA can multiply by a lane."""
    short_offsets: bool = False
    """Whether a load's constant offset is too short to reach from one matrix row to the next."""
    max_keeps_nan: bool
    """Whether the maximum instruction returns NaN for either operand."""
    fma_pipes: int = 2

    tuning: Tuning

    @property
    def l1(self) -> int:
        return self.tuning.l1

    @property
    def l2(self) -> int:
        return self.tuning.l2

    @property
    def mr(self) -> int:
        return self.tuning.mr

    @property
    def nr(self) -> int:
        return self.tuning.nr


_ZEN_2 = Origin("measured", "AMD Zen 2")
_ZEN_3 = Origin("measured", "AMD Zen 3")
_ZEN_4 = Origin("measured", "AMD Zen 4")
_MODELLED = Origin("modelled", "LLVM's scheduling models")
_PUBLISHED = Origin("published", "the vendors' figures")
_GUESS = Origin("guess")

# Every other record's tuning is a revision of this one.
_AVX2_TUNING = Tuning.of(
    {
        _ZEN_3: {
            "l1": 32 * KIB,
            "l2": 512 * KIB,
            "mr": 6,
            "nr": 16,
            "panels_in_l2": 8,
            "least_prefetched_depth": 256,
            "unpacked_streams": 16,
            "least_skipping_depth": 64,
            "skipping_unroll": 4,
            "convolution_block_tiles": 10,
            "window_vectors": 4,
            "least_prefetched_l2s": 16,
            "transpose_band": 32,
            "bag_ids_ahead": 32,
            "least_micro_tiles": 8,
            "short_tiles": 2,
            "short_tiles_in_share": 10,
            "least_shared_cycles": 6000,  # On two cores.
        },
        _ZEN_2: {
            "skips_zeros_below": 65,
            "most_rows_on_narrow_weights": 2,
        },
        _GUESS: {
            "one_row_vectors": 8,
            "thin_rows": 4,
            "longest_serial_post_ops": 8,
            "most_skipping_rows": 120,
            "least_skipped_channels": 16,
            "one_pixel_vectors": 8,
            "large_window_taps": 16,
            "most_unrolled_taps": 7,
            "depthwise_bytes_ahead": 1024,
            "longest_prefetched_stride": 2,
            "elementwise_vectors": 4,
            "longest_unrolled_formula": 200,
            "longest_transposed_formula": 100,
            "gather_prefetched_lines": 4,
            "running_vectors": 4,
            "gather_cycles_per_id": 30,
            "bag_cycles_per_id": 12,
            "scatter_cycles_per_id": 6,
            "least_tile_elements": 64,
            "fork_cycles": 3000,
            "cycles_per_thread": 16000,  # Twice TensorFlow's figure.
            "cycles_to_wake_thread": 30000,  # About 10 microseconds.
            "never_shared_work": 1 << 11,
            "always_shared_work": 1 << 19,
        },
    }
)

_AVX2 = Target(
    name="avx2",
    arch="x86_64",
    requires=("avx2",),
    known_extensions=("avxvnni",),
    llvm_cpu="x86-64",
    llvm_tune="znver3",
    llvm_features="+avx2,+fma,+f16c,+popcnt",
    lanes=8,
    registers=16,
    masks="slow",
    max_keeps_nan=False,
    tuning=_AVX2_TUNING,
)

# Its code has been timed only on Zen 4 and 5.
_AVX512 = replace(
    _AVX2,
    name="avx512",
    requires=("avx2", "avx512"),
    known_extensions=("avx512vnni", "avx512bf16"),
    llvm_tune="icelake-server",
    # With avx512vl, LLVM 22 turns a permute of 64-bit lanes into one that picks the wrong lane.
    llvm_features="+avx2,+fma,+f16c,+popcnt,+avx512f,+avx512bw,+avx512dq,-prefer-256-bit",
    lanes=16,
    registers=32,
    masks="fast",
    tuning=(
        _AVX2_TUNING.revised(_PUBLISHED, l2=1024 * KIB)
        .revised(_MODELLED, mr=6, nr=64)
        .revised(_ZEN_4, skips_zeros_below=55)
    ),
)

# None of the records below was measured on hardware. Their tiles reach the FMA limit of LLVM's
# scheduling models, and their caches are the vendors' figures for the smallest common server part.
_NEON = Target(
    name="neon",
    arch="aarch64",
    requires=("neon",),
    known_extensions=("dotprod", "i8mm", "bf16"),
    llvm_cpu="generic",
    llvm_tune="generic",
    llvm_features="+neon",
    lanes=4,
    registers=32,
    masks="none",
    fma_lanes=4,
    max_keeps_nan=True,
    tuning=(
        _AVX2_TUNING.revised(_PUBLISHED, l1=64 * KIB, l2=512 * KIB)
        # With a sixth row LLVM runs short of registers, and copies or spills sums inside the loop.
        .revised(_MODELLED, mr=5, nr=16)
        .revised(_GUESS, skips_zeros_below=35)  # Low, to be cautious.
    ),
)


def _sve(bits: int) -> Target:
    return replace(
        _NEON,
        name=f"sve{bits}",
        requires=("neon", f"sve{bits}"),
        llvm_features="+neon,+sve",
        vscale=bits // 128,
        lanes=bits // 32,
        masks="fast",
        short_offsets=True,  # A repeating load reaches 112 bytes, and a broadcast 252.
        tuning=_NEON.tuning.revised(_PUBLISHED, l2=1024 * KIB).revised(_MODELLED, nr=bits // 8),
    )


# At 128 bits the arithmetic is NEON's, whose FMA takes a lane of any register. SVE adds predicates.
_SVE128 = replace(_sve(128), short_offsets=False, fma_pipes=4)

# A64FX, the one CPU of this length, splits an FMA by lane into two operations.
_SVE512 = replace(_sve(512), fma_lanes=1)

TARGETS = {
    target.name: target
    for target in (
        _AVX2,
        _AVX512,
        _NEON,
        _SVE128,
        _sve(256),
        _SVE512,
        replace(
            _NEON,
            name="kunpeng920",
            tuned_for=0x48D01,
            llvm_tune="tsv110",
            extensions=("dotprod", "fullfp16"),
            known_extensions=("dotprod", "fullfp16"),
        ),
        # In Huawei's scheduling model, SVE's repeating loads take FMA slots and NEON's loads take
        # none. Its matrix instructions are no faster than `sdot` and FMA.
        replace(
            _NEON,
            name="kunpeng920b",
            tuned_for=0x48D02,
            extensions=("dotprod",),
            known_extensions=("dotprod",),
            fma_pipes=4,
            tuning=_NEON.tuning.revised(_PUBLISHED, l2=1280 * KIB),
        ),
        # Its caches are unpublished, so they are guessed to be the generic ones.
        # No kernel gains from its SVE2, and `bfmmla` is no faster than FMA.
        replace(
            _sve(256),
            name="kunpeng950",
            tuned_for=0x48D06,
            extensions=("dotprod", "i8mm"),
            known_extensions=("dotprod", "i8mm"),
            tuning=_sve(256).tuning.revised(_GUESS, l1=64 * KIB, l2=1024 * KIB),
        ),
    )
}


def baseline_of(target: Target) -> Target:
    """The target that every supported CPU of the same architecture runs."""
    return _AVX2 if target.arch == "x86_64" else _NEON
