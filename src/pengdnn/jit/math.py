"""Math functions as formulas over vectors. NaN in gives NaN out.

The polynomials are minimax fits for relative error, lowest power first.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from llvmlite import ir

from pengdnn.jit.convert import cast
from pengdnn.jit.dtypes import DType
from pengdnn.jit.vector import Operand, Vec, vector_type

# (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2
_EXP = (0.49999997, 0.16666542, 0.0416672044, 0.00836670585, 0.00138824759)
# exp(r) for the same r, to 1.6 ulp and with one instruction fewer
_ROUGH_EXP = (1.0, 0.999999702, 0.499991447, 0.166676402, 0.0418983921, 0.00829022937)
# (2 atanh(s) - 2 s) / s^3 in s^2, for |s| <= 3 - sqrt(8)
_LOG = (0.666667759, 0.399774432, 0.298746109)
# erf(x) / x in x^2, for |x| <= 1
_ERF = (
    *(1.12837911, -0.37612626, 0.112835854, -0.026853811),
    *(0.00518832728, -0.000801018963, 7.85384764e-05),
)
# erfc(z) exp(z^2) as a quotient, for 0 <= z <= 9.4
_ERFC_ABOVE = (1.0, 1.23032641, 0.723064865, 0.225117924, 0.0319224137)
_ERFC_BELOW = (1.0, 2.35870592, 2.38457272, 1.30941358, 0.399041264, 0.0565801758)
# The high part has 15 bits, so that its product with any exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = math.log(2) - _LN2_HIGH
# 1 / (2 pi) in pieces so short that their products with a float32 are exact in f64.
_TURNS_BITS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107
_TURNS = tuple((_TURNS_BITS >> 196 - end) % 2**28 / 2**end for end in range(28, 197, 28))
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
# Adding this rounds to an integer, and leaves it in the low bits, biased as an exponent.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS


class Double(Vec):
    """The same lanes in f64, for the few steps at which f32 would lose the result."""

    @staticmethod
    def of(x: Vec) -> "Double":
        kind = ir.VectorType(ir.DoubleType(), x.code.target.lanes)
        return Double(x.code, x.code.ir.fpext(x.value, kind))

    def like(self, other: Operand) -> Vec:
        if isinstance(other, Vec):
            return other
        return Double(self.code, self.value.type([other] * self.code.target.lanes))

    def _with(self, value: ir.Value, dtype: DType | None = None) -> Vec:
        return Vec(self.code, value, dtype) if dtype else Double(self.code, value)


def single(x: Vec) -> Vec:
    return Vec(x.code, x.code.ir.fptrunc(x.value, vector_type(x.code, DType.F32)))


def polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fma(x, coefficient)
    return result


def _stretched(coefficients: Sequence[float], scale: float) -> list[float]:
    """The coefficients of p(scale x), from those of p(x)."""
    return [coefficient * scale**k for k, coefficient in enumerate(coefficients)]


def _exp_parts(x: Vec) -> tuple[Vec, Vec]:
    """Bits whose low ones hold n + 127, and p, such that exp(x) = 2^n (1 + p)."""
    rounded = x.fma(math.log2(math.e), _ROUNDER)
    n = rounded - _ROUNDER
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    return rounded.bits_as(DType.I32), (r * r).fma(polynomial(r, _EXP), r)


def _power_of_two(biased: Vec) -> Vec:
    return (biased << _MANTISSA_BITS).bits_as(DType.F32)


def exp_of_negative(x: Vec) -> Vec:
    """exp(x) short of overflow. At -88 the exponent field is 0, so the result is exactly 0."""
    biased, p = _exp_parts(x.maximum(-88.0))
    scale = _power_of_two(biased)
    return scale.fma(p, scale)


def exp_below_peak(x: Vec) -> Vec:
    """A shorter exp for a softmax's x - peak, whose own rounding is the larger error."""
    x = x.maximum(-88.0)
    rounded = x.fma(math.log2(math.e), _ROUNDER)
    r = (rounded - _ROUNDER).fma(-math.log(2), x)
    return polynomial(r, _ROUGH_EXP) * _power_of_two(rounded.bits_as(DType.I32))


def exp(x: Vec) -> Vec:
    biased, p = _exp_parts(x.maximum(-104.0).minimum(89.0))
    # 2^n is applied in two halves, as it may be out of range where the result is not.
    twice_biased = biased - x.like(_ROUNDER - 2 * _EXPONENT_BIAS).bits_as(DType.I32)
    half = twice_biased >> 1
    return (p + 1.0) * _power_of_two(half) * _power_of_two(twice_biased - half)


def expm1_of_negative(x: Vec) -> Vec:
    biased, p = _exp_parts(x.maximum(-88.0))
    scale = _power_of_two(biased)
    return scale.fma(p, scale - 1.0)


def expm1(x: Vec) -> Vec:
    """Up to 17, the formula for negative x holds. Beyond that, the 1 is lost in rounding."""
    return (x < 17.0).select(expm1_of_negative(x), exp(x))


def log_parts(x: Vec) -> tuple[Vec, Vec]:
    """m within a factor sqrt(2) of 1, and n, such that x = 2^n m."""
    bits = x.bits_as(DType.I32)
    exponent = (bits - x.like(math.sqrt(0.5)).bits_as(DType.I32)) >> _MANTISSA_BITS
    return (bits - (exponent << _MANTISSA_BITS)).bits_as(DType.F32), cast(exponent, DType.F32)


def log(x: Vec) -> Vec:
    mantissa, n = log_parts(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    near_one = (s * s * s).fma(polynomial(s * s, _LOG), s + s)
    result = n.fma(_LN2_HIGH, n.fma(_LN2_LOW, near_one))
    special = x.compare("==", 0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special)


def log1p(x: Vec) -> Vec:
    u = x + 1.0
    lost_in_rounding = (x - (u - 1.0)) / u
    return log(u) + ((u > 0.0) & (u < 2.0**24)).select(lost_in_rounding, 0.0)


def power(x: Vec, y: Vec) -> Vec:
    """With C's special cases. y log(x) is in f64, since exp magnifies its error by up to 88."""
    size = abs(x)
    mantissa, n = log_parts(size)
    is_regular = (size > 0.0) & (size < math.inf)
    n = is_regular.select(n, size.compare("==", 0.0).select(-math.inf, size))
    m = Double.of(mantissa)
    s = (m - 1.0) / (m + 1.0)
    near_one = s * polynomial(s * s, [2 / k for k in range(1, 15, 2)])
    exponent = Double.of(n).fma(math.log(2), near_one) * Double.of(y)
    high = single(exponent)
    low = (abs(high) < 128.0).select(single(exponent - Double.of(high)), 0.0)
    result = exp(high) * (low + 1.0)
    result = (size.compare("==", 1.0) & y.compare("==", y)).select(1.0, result)

    is_whole = y.intrinsic("floor").compare("==", y)
    is_odd = is_whole & ((y * 0.5).intrinsic("floor") < y * 0.5)
    result = is_odd.select(result.intrinsic("copysign", x), result)
    result = ((x < 0.0) & is_regular & ~is_whole).select(math.nan, result)
    return (y.compare("==", 0.0) | x.compare("==", 1.0)).select(1.0, result)


def floor_mod(x: Vec, y: Vec) -> Vec:
    """Exact for any quotient, of which each round takes 51 bits away. It has the sign of y."""
    rest: Vec = Double.of(x)
    divisor = Double.of(y)
    inverse = 1.0 / divisor
    for bits in range(204, -1, -51):
        quotient = (rest * (inverse * 2.0**-bits)).intrinsic("roundeven")
        rest = quotient.fma(divisor * -(2.0**bits), rest)
    rest = (abs(y).compare("==", math.inf) & (abs(x) < math.inf)).select(Double.of(x), rest)
    return single((rest * divisor < 0.0).select(rest + divisor, rest)).intrinsic("copysign", y)


def sine(x: Vec, phase: float = 0.0) -> Vec:
    """sin(x + 2 pi phase), for x of any size: whole turns drop out of each exact product."""
    wide = Double.of(x)
    parts = [wide * piece for piece in _TURNS]
    turns = reduce(operator.add, (part - part.intrinsic("roundeven") for part in parts))
    halves = turns.fma(2.0, 2 * phase).intrinsic("roundeven")
    angle = (turns - halves.fma(0.5, -phase)) * math.tau
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
    result, count = single(angle * polynomial(angle * angle, series)), single(halves) * 0.5
    return (count.intrinsic("floor") < count).select(-result, result)


def sigmoid(x: Vec) -> Vec:
    """Small results keep their relative accuracy, since they decide ranks."""
    x = x.maximum(-89.0).minimum(88.0)  # Where 2^n comes out as infinity, and as 0.
    rounded = x.fma(-math.log2(math.e), _ROUNDER)
    n = rounded - _ROUNDER
    minus_r = n.fma(_LN2_LOW, n.fma(_LN2_HIGH, x))
    near_one = polynomial(minus_r, _stretched(_ROUGH_EXP, -1))
    return 1.0 / _power_of_two(rounded.bits_as(DType.I32)).fma(near_one, 1.0)


def _erfc_of_size(x: Vec, squared_scale: float = 1.0, factor: float = 1.0) -> Vec:
    """factor erfc(|x| sqrt(squared_scale)), both being powers of two.

    The scale goes into the constants and the square is never rounded, since exp would magnify that.
    """
    size = abs(x).minimum(math.sqrt(88 / squared_scale))  # Where 2^n comes out as 0.
    rounded = (size * (-squared_scale * math.log2(math.e))).fma(size, _ROUNDER)
    n = rounded - _ROUNDER
    rest = n.fma(_LN2_LOW / squared_scale, size.fma(size, n * (_LN2_HIGH / squared_scale)))
    near_one = polynomial(rest, _stretched(_ROUGH_EXP, -squared_scale))
    scale = math.sqrt(squared_scale)
    above = polynomial(size, _stretched(_ERFC_ABOVE, scale))
    below = polynomial(size, [c / factor for c in _stretched(_ERFC_BELOW, scale)])
    return above / below * near_one * _power_of_two(rounded.bits_as(DType.I32))


def erfc(x: Vec) -> Vec:
    tail = _erfc_of_size(x)
    return (x < 0.0).select(2.0 - tail, tail)


def erf(x: Vec) -> Vec:
    far = (1.0 - _erfc_of_size(x)).intrinsic("copysign", x)
    return (abs(x) < 1.0).select(x * polynomial(x * x, _ERF), far)


def normal_tail(x: Vec) -> Vec:
    return _erfc_of_size(x, 0.5, 0.5)


def softplus(x: Vec) -> Vec:
    return x.maximum(0.0) + log1p(exp_of_negative(-abs(x)))


def capped_exp(x: Vec) -> Vec:
    return exp_of_negative(x.minimum(20.0))
