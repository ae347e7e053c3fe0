"""How each pair of element types is multiplied on each target.

The micro-kernel knows only *words*: 32-bit lanes of one, two or four neighbours along K. A
multiplier says how elements become words, and which instruction adds their products to a sum.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from llvmlite import ir

from pengdnn.jit import dot
from pengdnn.jit.code import STORED_AS, Code, Pointer
from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.vector import Vec, vector_type
from pengdnn.targets import Target

K_UNROLL = 4
SUMS = {
    **{(a, b): DType.F32 for a in (DType.F32, *HALVES) for b in (DType.F32, *HALVES, *BYTES)},
    **{(byte, DType.I8): DType.I32 for byte in BYTES},
}
"""The types of A and B that have a product, and the type in which it is summed."""
HalfSums = Literal["never", "if faster", "always"]
"""Whether f16 by f16 may keep short runs of its sums in f16."""


def multiply_add(sums: Vec, a: Vec, b: Vec) -> Vec:
    return b.fma(a, sums) if sums.dtype is DType.F32 else sums + b * a


class Lane(NamedTuple):
    """One word of a `memory.load_segment`, which Arm's instructions can take from its register."""

    segment: Vec
    number: int


@dataclass(frozen=True)
class Multiplier:
    name: str
    sums: DType
    per_word: int = 1
    rows: int = 1
    """Rows of A in one instruction. With 2, it covers half as many columns, twice as deep."""
    a_type: DType | None = None
    """The type that A must have, if the instruction takes only signed or only unsigned bytes."""
    unroll: int = K_UNROLL
    """Steps in one iteration over K. Integer sums may need 1: LLVM regroups them, and spills."""
    longest_run: int = 0
    """For sums in f16: the depth after which they are widened and added to f32 ones."""
    gain: float = 2.0
    """Roughly, its rate of products over f32's. It only has to tell what is worth using."""

    @property
    def depth(self) -> int:
        """The elements along K that one instruction takes: a *step*."""
        return self.per_word * self.rows

    @property
    def words(self) -> DType:
        return self.sums if self.per_word == 1 else DType.I32

    def accumulate(self, sums: Vec, a: Vec | Lane, b: Vec) -> Vec:
        if isinstance(a, Lane):
            if sums.code.target.vscale > 1:
                return dot.by_lane(sums, *a, b)
            a = a.segment.lane(a.number)  # LLVM folds this into NEON's instruction.
        instruction = multiply_add if self.per_word == 1 else getattr(dot, self.name)
        return instruction(sums, a, b)

    @property
    def takes_lanes(self) -> bool:
        """Whether the instruction can take a word of A from a lane. f16's lanes are smaller."""
        return not self.longest_run

    def finished(self, sums: Vec) -> Vec:
        """The sums at the end of a K block, in their own type."""
        return dot.widened_halves(sums) if self.longest_run else sums

    def words_of(self, code: Code, elements: ir.Value, dtype: DType) -> Vec:
        """Words from `per_word` elements a lane, which are widened if they do not fill it."""
        if self.per_word == 1:
            return cast(Vec(code, elements, dtype), self.sums)
        filling = ir.VectorType(ir.IntType(32 // self.per_word), elements.type.count)
        extend = code.ir.zext if dtype is DType.U8 else code.ir.sext
        words = code.ir.bitcast(extend(elements, filling), vector_type(code, DType.I32))
        return Vec(code, words, DType.I32)

    def load(self, code: Code, pointer: Pointer) -> Vec:
        """A vector of words, from elements that follow one another."""
        kind = ir.VectorType(STORED_AS[pointer.dtype], code.target.lanes * self.per_word)
        elements = code.ir.load(code.address(pointer), align=pointer.dtype.itemsize, typ=kind)
        return self.words_of(code, elements, pointer.dtype)


FMA = Multiplier("fma", DType.F32, gain=1.0)
MLA = Multiplier("mla", DType.I32, unroll=1, gain=0.5)
_PAIRS = Multiplier("pairs", DType.I32, 2, unroll=1, gain=1.4)
HALVES_FMA = Multiplier("halves", DType.F32, 2, longest_run=128, gain=1.6)


def multiplier_for(target: Target, a: DType, b: DType, half_sums: HalfSums = "never") -> Multiplier:
    has = target.extensions
    if half_sums == "always" or (half_sums == "if faster" and "fullfp16" in has):
        assert a is b is DType.F16
        return HALVES_FMA
    if a is b is DType.BF16 and "bf16" in has:
        return Multiplier("bfmmla", DType.F32, 2, 2, unroll=1)
    if a is b is DType.BF16 and "avx512bf16" in has:
        return Multiplier("vdpbf16ps", DType.F32, 2)
    if SUMS[a, b] is DType.F32:
        return FMA
    if "i8mm" in has:
        return Multiplier("usmmla" if a is DType.U8 else "smmla", DType.I32, 4, 2, unroll=1)
    if "dotprod" in has or target.vscale:
        return Multiplier("sdot", DType.I32, 4, a_type=DType.I8)
    if "avxvnni" in has or "avx512vnni" in has:
        return Multiplier("vpdpbusd", DType.I32, 4, a_type=DType.U8)
    # Not pmaddubsw, whose 16-bit sums saturate.
    return _PAIRS if target.arch == "x86_64" else MLA
