"""Conversions between element types, which round as NumPy's do.

A float that does not fit an integer saturates, and NaN gives 0. An integer that does not fit wraps.
"""

import numpy as np
from llvmlite import ir

from pengdnn.jit.code import I8
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.vector import Vec, constant, mangled, shuffle, vector_type


def cast(x: Vec, dtype: DType) -> Vec:
    code, build, kind = x.code, x.code.ir, vector_type(x.code, dtype)
    if dtype is x.dtype:
        return x
    if x.dtype in HALVES + BYTES:
        return cast(_widen(x), dtype)
    if dtype is DType.BOOL:
        return x.compare("!=", 0)
    if x.dtype is DType.BOOL:
        return x.select(constant(code, 1, dtype), 0)
    if dtype in HALVES:
        return _to_half(cast(x, DType.F32), dtype)
    if dtype is DType.F32:
        return Vec(code, build.sitofp(x.value, kind))
    if x.dtype is DType.F32 and dtype is DType.I64:
        name = f"llvm.fptosi.sat.{mangled(kind)}.{mangled(x.value.type)}"
        return Vec(code, code.call(name, kind, x.value), dtype)
    if x.dtype is DType.F32:
        return cast(_to_integer(x, dtype), dtype)
    resize = build.sext if dtype is DType.I64 else build.trunc
    return Vec(code, resize(x.value, kind), dtype)


def cast_as_hosts_do(x: Vec, dtype: DType) -> Vec:
    """From F32 to an integer by C++'s cast, which the CPU decides for NaN and for large values.

    AArch64 saturates as `cast` does, and x86 gives the lowest integer.
    """
    if x.code.target.arch != "x86_64":
        return cast(x, dtype)
    lowest = np.iinfo(dtype.numpy.name).min
    inside = (abs(x) < -float(lowest)).select(x, float(lowest))
    return Vec(x.code, x.code.ir.fptosi(inside.value, vector_type(x.code, dtype)), dtype)


def _widen(x: Vec) -> Vec:
    code, build, words = x.code, x.code.ir, vector_type(x.code, DType.I32)
    if x.dtype is DType.F16:
        halves = build.bitcast(x.value, ir.VectorType(ir.HalfType(), words.count))
        return Vec(code, build.fpext(halves, vector_type(code, DType.F32)))
    if x.dtype is DType.BF16 and code.target.arch == "x86_64" and words.count == 8:
        return _bf16_by_one_shuffle(x)
    extend = build.sext if x.dtype is DType.I8 else build.zext
    wide = Vec(code, extend(x.value, words), DType.I32)
    return (wide << 16).bits_as(DType.F32) if x.dtype is DType.BF16 else wide


def _bf16_by_one_shuffle(x: Vec) -> Vec:
    """Widens bf16 with one byte shuffle, as one AVX2 load can fill both halves of a register."""
    code, whole, zero = x.code, ir.VectorType(I8, 32), -1
    twice = code.ir.bitcast(shuffle(code, x.value, x.value, [*range(8)] * 2), whole)
    order = whole([byte for i in range(0, 16, 2) for byte in (zero, zero, i, i + 1)])
    moved = code.call("llvm.x86.avx2.pshuf.b", whole, twice, order)
    return Vec(code, code.ir.bitcast(moved, vector_type(code, DType.F32)))


def _to_half(x: Vec, dtype: DType) -> Vec:
    build, kind = x.code.ir, vector_type(x.code, dtype)
    if dtype is DType.F16:
        halves = build.fptrunc(x.value, ir.VectorType(ir.HalfType(), kind.count))
        return Vec(x.code, build.bitcast(halves, kind), dtype)
    bits = x.bits_as(DType.I32)
    to_even = bits + 0x7FFF + ((bits >> 16) & 1)
    rounded = x.compare("!=", x).select(bits | 0x400000, to_even)  # A NaN must not round to inf.
    return Vec(x.code, build.trunc((rounded >> 16).value, kind), dtype)


def _to_integer(x: Vec, dtype: DType) -> Vec:
    """An I32 clamped to `dtype`'s range. LLVM's own saturating cast goes lane by lane on x86."""
    limits = np.iinfo(dtype.numpy.name)
    inside = x.compare("==", x).select(x, 0.0).maximum(limits.min)
    if dtype in BYTES:  # A float holds a byte's greatest value exactly, unlike I32's.
        inside = inside.minimum(limits.max)
    whole = Vec(x.code, x.code.ir.fptosi(inside.value, vector_type(x.code, DType.I32)), DType.I32)
    return whole if dtype in BYTES else (inside < limits.max).select(whole, limits.max)
