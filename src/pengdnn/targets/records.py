"""Everything that the generators know about a CPU. They read these fields and never the name."""

from dataclasses import dataclass, replace
from typing import Literal

from pengdnn.errors import PengDNNError

KIB = 1024


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    arch: Literal["x86_64", "aarch64"]
    requires: tuple[str, ...]
    """What the loader must find on a CPU before it runs this code."""
    extensions: tuple[str, ...] = ()
    """For products of narrow types. A program requires only those that it uses."""
    known_extensions: tuple[str, ...]
    """Those that this instruction set can have."""
    tuned_for: int = 0
    """MIDR's implementer << 12 | part, for a record that describes one CPU."""

    llvm_cpu: str
    llvm_tune: str
    llvm_features: str
    vscale: int = 0
    """SVE's length in units of 128 bits, where LLVM should map fixed vectors onto it."""

    lanes: int
    """Of f32."""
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
    skips_zeros_below: int = 35
    """The percentage of nonzeros under which a product skips the rest. 35 is a cautious guess."""
    converts_beside_fma: bool = False
    """Whether widening a narrow vector runs on other pipes than FMA, and so costs a tile little."""

    l1: int
    l2: int
    mr: int
    """Rows of the main GEMM tile."""
    nr: int
    """Columns of the main GEMM tile, and of a panel of packed weights."""


# Tile and caches measured on AMD Zen 3.
_AVX2 = Target(
    name="avx2",
    arch="x86_64",
    requires=("avx2",),
    known_extensions=("avxvnni",),
    llvm_cpu="x86-64",
    llvm_tune="znver3",
    llvm_features="+avx2,+fma,+f16c",
    lanes=8,
    registers=16,
    masks="slow",
    converts_beside_fma=True,
    max_keeps_nan=False,
    l1=32 * KIB,
    l2=512 * KIB,
    mr=6,
    skips_zeros_below=60,
    nr=16,
)

# Measured on AMD Zen 4, which has half of the FMA rate of Intel's server cores.
_AVX512 = replace(
    _AVX2,
    name="avx512",
    requires=("avx2", "avx512"),
    known_extensions=("avx512vnni",),
    llvm_tune="icelake-server",
    # With avx512vl, LLVM 22 narrows a permute of 64-bit lanes to one that picks the wrong lane.
    llvm_features="+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,-prefer-256-bit",
    lanes=16,
    registers=32,
    masks="fast",
    converts_beside_fma=False,
    l2=1024 * KIB,
    nr=64,
    skips_zeros_below=55,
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
    l1=64 * KIB,
    l2=512 * KIB,
    # With a sixth row LLVM runs short of registers, and copies or spills sums inside the loop.
    mr=5,
    nr=16,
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
        fma_lanes=1,
        short_offsets=True,  # A broadcast load reaches 252 bytes.
        l2=1024 * KIB,
        nr=bits // 8,
    )


# At 128 bits the arithmetic is NEON's, whose FMA takes a lane of any register. SVE adds predicates.
_SVE128 = replace(_sve(128), fma_lanes=_NEON.fma_lanes, short_offsets=False, fma_pipes=4)

_SVE256_MATRIX = replace(_sve(256), extensions=_NEON.known_extensions)

TARGETS = {
    target.name: target
    for target in (
        _AVX2,
        _AVX512,
        _NEON,
        _SVE128,
        _sve(256),
        _sve(512),
        replace(
            _NEON, name="kunpeng920", tuned_for=0x48D01, llvm_tune="tsv110", extensions=("dotprod",)
        ),
        replace(_SVE256_MATRIX, name="kunpeng920b", tuned_for=0x48D02, l2=1280 * KIB),
        # Its caches are unpublished, so it keeps the generic ones. No kernel gains from its SVE2.
        replace(_SVE256_MATRIX, name="kunpeng950", tuned_for=0x48D06),
    )
}


def target_named(name: str) -> Target:
    if name not in TARGETS:
        raise PengDNNError(f"unknown target {name!r}; the targets are {', '.join(TARGETS)}")
    return TARGETS[name]


def baseline_of(target: Target) -> Target:
    """The target that every supported CPU of the same architecture runs."""
    return _AVX2 if target.arch == "x86_64" else _NEON
