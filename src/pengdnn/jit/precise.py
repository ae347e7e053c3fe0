"""Math functions in float64, so that one rounding to float32 gives the nearest value.

They are several times slower than those of `math`, and serve where a floor or the like follows.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from llvmlite import ir

from pengdnn.jit.code import I64
from pengdnn.jit.math import Double, log_parts, polynomial, single
from pengdnn.jit.vector import Vec

# The high part has 32 bits, so that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# Adding this rounds to an integer, and leaves it in the low bits, biased as an exponent.
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + _EXPONENT_BIAS
# exp of this is far outside float32's range, and its square is still inside float64's.
_LARGEST_EXPONENT = 300.0
_ERFC_REACH, _ERFC_PIVOT, _ERFC_DEGREE = 12.0, 3.0, 20


def rounded_once(function: Callable[[Vec], Vec]) -> Callable[[Vec], Vec]:
    return lambda x: single(function(Double.of(x)))


def _clamped(x: Vec, low: float, high: float) -> Vec:
    """NaN passes."""
    return (x < low).select(low, (x > high).select(high, x))


def _exp_parts(x: Vec) -> tuple[Vec, Vec]:
    """A power of two, and p, such that exp(x) is that power times 1 + p."""
    vanishes, build, lanes = x < -_LARGEST_EXPONENT, x.code.ir, x.value.type
    x = _clamped(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    rounded = x.fma(math.log2(math.e), _ROUNDER)
    n = rounded - _ROUNDER
    r = n.fma(-_LN2_LOW, n.fma(-_LN2_HIGH, x))
    words = ir.VectorType(I64, lanes.count)
    bits = build.shl(build.bitcast(rounded.value, words), words([_MANTISSA_BITS] * lanes.count))
    series = [1 / math.factorial(k) for k in range(1, 14)]
    scale = Double(x.code, build.bitcast(bits, lanes))
    return vanishes.select(0.0, scale), r * polynomial(r, series)


def exp(x: Vec) -> Vec:
    scale, p = _exp_parts(x)
    return scale.fma(p, scale)


def expm1(x: Vec) -> Vec:
    scale, p = _exp_parts(x)
    return scale.fma(p, scale - 1.0)


# float64 has the range to spare, so it needs no forms of its own for these.
capped_exp, expm1_of_negative = exp, expm1


def _twice_atanh(s: Vec, terms: int) -> Vec:
    return s * polynomial(s * s, [2 / (2 * k + 1) for k in range(terms)])


def log(x: Vec) -> Vec:
    """x must be a float32 that was widened: any further bits are dropped."""
    mantissa, n = map(Double.of, log_parts(single(x)))
    result = n.fma(math.log(2), _twice_atanh((mantissa - 1.0) / (mantissa + 1.0), 11))
    special = x.compare("==", 0.0).select(x.like(-math.inf), (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special)


def log_to(base: int) -> Callable[[Vec], Vec]:
    """Rounded to float32, it is whole for every power of the base."""
    return lambda x: log(x) * (1 / math.log(base))


def sigmoid(x: Vec) -> Vec:
    e = exp(x)
    return e / (e + 1.0)


def softplus(x: Vec) -> Vec:
    e = exp(-abs(x))
    return (x < 0.0).select(0.0, x) + _twice_atanh(e / (e + 2.0), 17)


def normal_tail(x: Vec) -> Vec:
    z = _clamped(abs(x) * math.sqrt(0.5), 0.0, _ERFC_REACH)
    t = (z - _ERFC_PIVOT) / (z + _ERFC_PIVOT)
    return polynomial(t, _scaled_erfc()) * exp(x * x * -0.5) * 0.5


@cache
def _scaled_erfc() -> list[float]:
    """erfc(z) exp(z^2) as a polynomial in (z - pivot) / (z + pivot), in which it is smooth."""

    def at(t: float) -> float:
        z = _ERFC_PIVOT * (1 + t) / (1 - t)
        return math.erfc(z) * math.exp(z * z)

    span = -1, (_ERFC_REACH - _ERFC_PIVOT) / (_ERFC_REACH + _ERFC_PIVOT)
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(at), _ERFC_DEGREE, span)
    return list(map(float, fit.convert(kind=np.polynomial.Polynomial).coef))
