"""Arithmetic on one register's worth of lanes, the same for every instruction set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from llvmlite import ir

from pengdnn.jit.code import I1, I32, I64, STORED_AS, Code
from pengdnn.jit.dtypes import HALVES, DType
from pengdnn.jit.size import Size

Operand: TypeAlias = "Vec | float"
_HELD_AS = {**STORED_AS, DType.BOOL: I1}


def vector_type(code: Code, dtype: DType) -> ir.VectorType:
    return ir.VectorType(_HELD_AS[dtype], code.target.lanes)


def mangled(kind: ir.VectorType) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def constant(code: Code, value: float, dtype: DType = DType.F32) -> "Vec":
    with np.errstate(over="ignore"):
        array = np.array(value, dtype.numpy)
    number = (array.view(np.int16) if dtype in HALVES else array).item()
    return Vec(code, vector_type(code, dtype)([number] * code.target.lanes), dtype)


def shuffle(code: Code, a: ir.Value, b: ir.Value, lanes: Sequence[int]) -> ir.Value:
    return code.ir.shuffle_vector(a, b, ir.VectorType(I32, len(lanes))(list(lanes)))


def splat(code: Code, scalar: ir.Value) -> ir.Value:
    undefined = ir.VectorType(scalar.type, code.target.lanes)(ir.Undefined)
    first = code.ir.insert_element(undefined, scalar, I32(0))
    return shuffle(code, first, undefined, [0] * code.target.lanes)


def size_vector(code: Code, size: Size) -> "Vec":
    return Vec(code, splat(code, code.integer(size)), DType.I64)


@dataclass(frozen=True, eq=False)
class Vec:
    code: Code
    value: ir.Value
    dtype: DType = DType.F32

    def like(self, other: Operand) -> "Vec":
        return other if isinstance(other, Vec) else constant(self.code, other, self.dtype)

    def _with(self, value: ir.Value, dtype: DType | None = None) -> "Vec":
        return Vec(self.code, value, dtype or self.dtype)

    def _binary(self, on_floats: str, on_integers: str, other: Operand) -> "Vec":
        build = getattr(self.code.ir, on_floats if self.dtype is DType.F32 else on_integers)
        return self._with(build(self.value, self.like(other).value))

    def intrinsic(self, name: str, *others: Operand) -> "Vec":
        kind, values = self.value.type, [self.like(other).value for other in others]
        return self._with(self.code.call(f"llvm.{name}.{mangled(kind)}", kind, self.value, *values))

    def __add__(self, other: Operand) -> "Vec":
        return self._binary("fadd", "add", other)

    def __sub__(self, other: Operand) -> "Vec":
        return self._binary("fsub", "sub", other)

    def __mul__(self, other: Operand) -> "Vec":
        return self._binary("fmul", "mul", other)

    def __truediv__(self, other: Operand) -> "Vec":
        return self._binary("fdiv", "sdiv", other)

    def __and__(self, other: Operand) -> "Vec":
        return self._with(self.code.ir.and_(self.value, self.like(other).value))

    def __or__(self, other: Operand) -> "Vec":
        return self._with(self.code.ir.or_(self.value, self.like(other).value))

    def __xor__(self, other: Operand) -> "Vec":
        return self._with(self.code.ir.xor(self.value, self.like(other).value))

    def __lshift__(self, bits: int) -> "Vec":
        return self._with(self.code.ir.shl(self.value, self.like(bits).value))

    def __rshift__(self, bits: int) -> "Vec":
        return self._with(self.code.ir.ashr(self.value, self.like(bits).value))

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Vec":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Vec":
        return self.like(other) / self

    def __neg__(self) -> "Vec":
        return self._with(self.code.ir.fneg(self.value)) if self.dtype is DType.F32 else 0 - self

    def __invert__(self) -> "Vec":
        return self ^ True

    def __abs__(self) -> "Vec":
        return self.intrinsic("fabs") if self.dtype is DType.F32 else self.maximum(-self)

    def __lt__(self, other: Operand) -> "Vec":
        return self.compare("<", other)

    def __gt__(self, other: Operand) -> "Vec":
        return self.compare(">", other)

    def compare(self, operator: str, other: Operand) -> "Vec":
        build = self.code.ir
        if self.dtype is not DType.F32:
            test = build.icmp_signed
        else:  # NaN differs from everything, and fails every other test.
            test = build.fcmp_unordered if operator == "!=" else build.fcmp_ordered
        return self._with(test(operator, self.value, self.like(other).value), DType.BOOL)

    def select(self, then: Operand, otherwise: Operand) -> "Vec":
        known = next((x for x in (then, otherwise) if isinstance(x, Vec)), constant(self.code, 0))
        chosen = self.code.ir.select(
            self.value, known.like(then).value, known.like(otherwise).value
        )
        return known._with(chosen)

    def fma(self, factor: Operand, addend: Operand) -> "Vec":
        return self.intrinsic("fma", factor, addend)

    def maximum(self, other: Operand) -> "Vec":
        """NaN if either is."""
        return self._extreme("max", "<", other)

    def minimum(self, other: Operand) -> "Vec":
        """NaN if either is."""
        return self._extreme("min", ">", other)

    def _extreme(self, name: str, loses: str, other: Operand) -> "Vec":
        if self.dtype is not DType.F32:
            return self.intrinsic(f"s{name}", other)
        if self.code.target.max_keeps_nan:
            return self.intrinsic(f"{name}imum", other)
        other = self.like(other)
        picked = self.compare(loses, other).select(
            other, self
        )  # One instruction; keeps self's NaN.
        if isinstance(other.value, ir.Constant) and not np.isnan(other.value.constant[0].constant):
            return picked
        return other.compare("!=", other).select(other, picked)

    def bits_as(self, dtype: DType) -> "Vec":
        return self._with(self.code.ir.bitcast(self.value, vector_type(self.code, dtype)), dtype)

    def permute(self, lanes: Sequence[int], other: "Vec | None" = None) -> "Vec":
        """Lanes by number, those of `other` counting on from this vector's."""
        return self._with(shuffle(self.code, self.value, (other or self).value, lanes))

    def lane(self, index: int) -> "Vec":
        """One lane's value in all of them."""
        return self.permute([index] * self.code.target.lanes)

    def first_lane(self) -> Size:
        """The first lane of a vector of integers, as a size."""
        return self.code.named(
            self.code.ir.sext(self.code.ir.extract_element(self.value, I32(0)), I64)
        )

    def any_lane(self) -> Size:
        """Of flags: 1 if any is true, and otherwise 0."""
        name = f"llvm.vector.reduce.or.{mangled(self.value.type)}"
        return self.code.named(self.code.ir.zext(self.code.call(name, I1, self.value), I64))

    def across_lanes(self, combine: Callable[["Vec", "Vec"], "Vec"]) -> "Vec":
        """All lanes combined, with the result in each of them."""
        result, lanes = self, self.code.target.lanes
        for level in reversed(range(lanes.bit_length() - 1)):
            result = combine(result, result.permute([i ^ (1 << level) for i in range(lanes)]))
        return result


class Variable:
    """A vector that changes from one iteration of a loop to the next."""

    def __init__(self, code: Code, dtype: DType = DType.F32) -> None:
        self._code, self._dtype = code, dtype
        self._slot = code.slot(vector_type(code, dtype))

    def get(self) -> Vec:
        return Vec(self._code, self._code.ir.load(self._slot), self._dtype)

    def set(self, vector: Vec) -> None:
        self._code.ir.store(vector.value, self._slot)


def merge_each(vectors: Sequence[Vec], merge: Callable[[Vec, Vec], Vec]) -> Vec:
    """Lane i gets all of vector i's lanes, merged in an order that no other vector affects."""
    target = vectors[0].code.target
    lanes = target.lanes
    span = lanes if target.vscale else 4  # x86 shuffles best within 128 bits.
    within = [
        start + i * 2 % span + i * 2 // span * lanes
        for start in range(0, lanes, span)
        for i in range(span)
    ]
    between = [start + i for start in range(0, 2 * lanes, 2 * span) for i in range(span)]
    for level in range(lanes.bit_length() - 1):
        even, gap = (within, 1) if 2**level < span else (between, span)
        odd = [lane + gap for lane in even]
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [merge(a.permute(even, b), a.permute(odd, b)) for a, b in pairs]
    return vectors[0]


def transpose(rows: Sequence[Vec]) -> Sequence[Vec]:
    """Transposes as many vectors as there are lanes."""
    # SVE has few two-register permutes, and LLVM sends the others through the stack, lane by lane.
    return _transpose_by_zips(rows) if rows[0].code.target.vscale else _transpose_by_swaps(rows)


def _transpose_by_zips(rows: Sequence[Vec]) -> Sequence[Vec]:
    """Each round interleaves the upper half of the rows with the lower."""
    lanes, half = len(rows), len(rows) // 2
    zips = [[start + i // 2 + i % 2 * lanes for i in range(lanes)] for start in (0, half)]
    for _ in range(lanes.bit_length() - 1):
        rows = [rows[i].permute(order, rows[half + i]) for i in range(half) for order in zips]
    return rows


def _transpose_by_swaps(rows: Sequence[Vec]) -> Sequence[Vec]:
    """Each round swaps one bit of the row number with that of the lane's."""
    lanes, rows = len(rows), list(rows)
    for bit in (1 << level for level in range(lanes.bit_length() - 1)):
        low = [lanes + i - bit if i & bit else i for i in range(lanes)]
        high = [lanes + i if i & bit else i + bit for i in range(lanes)]
        for i in (i for i in range(lanes) if not i & bit):
            a, b = rows[i], rows[i + bit]
            rows[i], rows[i + bit] = a.permute(low, b), a.permute(high, b)
    return rows
