"""Instructions that add products of narrow elements to 32-bit sums.

Each is `instruction(sums, a, b)`, where a and b hold their elements packed into I32 words. None
saturates. An extension is enabled only in the functions that use it, and only their programs
require it of a CPU.
"""

from llvmlite import ir

from pengdnn.jit import sve
from pengdnn.jit.code import I8, I16, I32, Code
from pengdnn.jit.dtypes import DType
from pengdnn.jit.vector import Vec, mangled, shuffle

_BFLOAT = sve.Spelled("bfloat", "bf16")


def pairs(sums: Vec, a: Vec, b: Vec) -> Vec:
    """Two i16 in each word. LLVM turns this pattern into x86's pmaddwd."""
    code, lanes = sums.code, sums.code.target.lanes
    wide = ir.VectorType(sums.value.type.element, 2 * lanes)
    products = code.ir.mul(*(code.ir.sext(_elements(x, I16), wide) for x in (a, b)))
    even, odd = (shuffle(code, products, products, range(i, 2 * lanes, 2)) for i in (0, 1))
    return sums + Vec(code, code.ir.add(even, odd), DType.I32)


def vpdpbusd(sums: Vec, a: Vec, b: Vec) -> Vec:
    """Four u8 of a by four i8 of b."""
    code, bits = sums.code, 32 * sums.code.target.lanes
    _require(code, "avx512vnni" if bits == 512 else "avxvnni")
    operands = sums.value, _elements(a, I8), _elements(b, I8)
    value = code.call(f"llvm.x86.avx512.vpdpbusd.{bits}", sums.value.type, *operands)
    return Vec(code, value, sums.dtype)


def vdpbf16ps(sums: Vec, a: Vec, b: Vec) -> Vec:
    """Two bf16 by two bf16. The second pair's product is added first."""
    code = sums.code
    _require(code, "avx512bf16")
    operands = sums.value, _elements(a, _BFLOAT), _elements(b, _BFLOAT)
    value = code.call("llvm.x86.avx512bf16.dpbf16ps.512", sums.value.type, *operands)
    return Vec(code, value, sums.dtype)


def sdot(sums: Vec, a: Vec, b: Vec) -> Vec:
    """Four i8 by four i8. It is part of SVE, and an extension of NEON."""
    if not sums.code.target.vscale:
        _require(sums.code, "dotprod")
    return _arm("sdot", sums, _elements(b, I8), _elements(a, I8))


def smmla(sums: Vec, a: Vec, b: Vec) -> Vec:
    """In each 128 bits, two rows of eight i8 by two columns of them, into 2 x 2 sums."""
    _require(sums.code, "i8mm")
    return _arm("smmla", sums, _elements(a, I8), _elements(b, I8))


def usmmla(sums: Vec, a: Vec, b: Vec) -> Vec:
    """As smmla, with rows of u8."""
    _require(sums.code, "i8mm")
    return _arm("usmmla", sums, _elements(a, I8), _elements(b, I8))


def bfmmla(sums: Vec, a: Vec, b: Vec) -> Vec:
    """As smmla, with four bf16 for eight i8. Its f32 sums round to odd."""
    _require(sums.code, "bf16")
    return _arm("bfmmla", sums, _elements(a, _BFLOAT), _elements(b, _BFLOAT), overloaded=False)


def halves(sums: Vec, a: Vec, b: Vec) -> Vec:
    """Two f16 by two f16, into two f16 sums in each word, which `widened_halves` adds up.

    A CPU without the instruction rounds alike, slowly, so that any machine can judge the error.
    """
    code, kind = sums.code, sums.value.type
    operands = [_elements(x, ir.HalfType()) for x in (b, a, sums)]
    narrow = operands[0].type
    if "fullfp16" in code.target.extensions:
        _require(code, "fullfp16")
        value = code.call(f"llvm.fma.v{narrow.count}f16", narrow, *operands)
    else:
        wide = ir.VectorType(ir.FloatType(), narrow.count)
        widened = (code.ir.fpext(x, wide) for x in operands)
        value = code.ir.fptrunc(code.call(f"llvm.fma.{mangled(wide)}", wide, *widened), narrow)
    return Vec(code, code.ir.bitcast(value, kind), sums.dtype)


def widened_halves(sums: Vec) -> Vec:
    code, count = sums.code, 2 * sums.code.target.lanes
    wide = code.ir.fpext(_elements(sums, ir.HalfType()), ir.VectorType(ir.FloatType(), count))
    even, odd = (Vec(code, shuffle(code, wide, wide, range(i, count, 2))) for i in (0, 1))
    return even + odd


def by_lane(sums: Vec, a: Vec, lane: int, b: Vec) -> Vec:
    """SVE's `fmla` or `sdot`, with one word of each 128 bits of a in the place of all four."""
    is_float = sums.dtype is DType.F32
    factors = (x.value if is_float else _elements(x, I8) for x in (b, a))
    name = "fmla.lane" if is_float else "sdot.lane"
    value = sve.call(sums.code, name, sums.value.type, sums.value, *factors, I32(lane))
    return Vec(sums.code, value, sums.dtype)


def extensions_of(module: ir.Module) -> list[str]:
    """The instruction set extensions that the module's functions use."""
    return sorted({f.extension for f in module.functions if hasattr(f, "extension")})


def _require(code: Code, extension: str) -> None:
    """Enables an extension in this function. LLVM aborts on an instruction that is not enabled."""
    assert extension in code.target.extensions
    assert getattr(code.function, "extension", extension) == extension
    code.function.extension = extension
    features = f'"target-features"="{code.target.llvm_features},+{extension}"'
    set.add(code.function.attributes, features)


def _elements(words: Vec, element: ir.Type) -> ir.Value:
    count = words.code.target.lanes * (4 if element is I8 else 2)
    return words.code.ir.bitcast(words.value, ir.VectorType(element, count))


def _arm(name: str, sums: Vec, a: ir.Value, b: ir.Value, overloaded: bool = True) -> Vec:
    code, kind = sums.code, sums.value.type
    if code.target.vscale:
        value = sve.call(code, name, kind, sums.value, a, b, overloaded=overloaded)
    else:
        suffix = f".{mangled(kind)}.{mangled(a.type)}" * overloaded
        value = code.call(f"llvm.aarch64.neon.{name}{suffix}", kind, sums.value, a, b)
    return Vec(code, value, sums.dtype)
