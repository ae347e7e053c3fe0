"""Arithmetic on 64-bit hashes, which count as unsigned."""

from pengdnn.jit.vector import Vec

_MULTIPLIER = 0xC6A4A7935BD1E995 - 2**64  # As a signed number.
_SHIFT = 47


def unsigned_mod(x: Vec, divisor: Vec) -> Vec:
    """The divisor must not be 0."""
    return Vec(x.code, x.code.ir.urem(x.value, divisor.value), x.dtype)


def mix_fingerprints(first: Vec, second: Vec) -> Vec:
    """What TensorFlow calls FingerprintCat64."""

    def folded(x: Vec) -> Vec:
        return x ^ ((x >> _SHIFT) & ((1 << 64 - _SHIFT) - 1))

    joined = first ^ _MULTIPLIER ^ (folded(second * _MULTIPLIER) * _MULTIPLIER)
    return folded(folded(joined * _MULTIPLIER) * _MULTIPLIER)
