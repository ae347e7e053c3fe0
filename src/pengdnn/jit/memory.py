"""Vector loads and stores of any stride and lane count, which touch no other byte.

`count` is between 1 and the target's lanes. Lanes past it load unspecified values.
"""

from llvmlite import ir

from pengdnn.jit import sve
from pengdnn.jit.code import I8, I32, POINTER, STORED_AS, Code, Pointer
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Size, minimum
from pengdnn.jit.vector import Vec, mangled, shuffle, splat, vector_type


def first_lanes(code: Code, count: Size) -> Vec:
    """True in the first `count` lanes."""
    lanes = code.target.lanes
    if isinstance(count, int):
        mask = vector_type(code, DType.BOOL)([i < count for i in range(lanes)])
        return Vec(code, mask, DType.BOOL)
    numbers = Vec(code, vector_type(code, DType.I32)(list(range(lanes))), DType.I32)
    return numbers < Vec(code, splat(code, code.ir.trunc(code.integer(count), I32)), DType.I32)


def anchor(code: Code, pointer: Pointer) -> Pointer:
    """The same address, as a base for several accesses just past it.

    Left alone, LLVM derives all of a loop's addresses from one register. Where offsets are short,
    that costs an addition and a register for each access, and then spills.
    """
    return opaque(code, pointer) if code.target.short_offsets else pointer


def opaque(code: Code, pointer: Pointer) -> Pointer:
    """The same address. An empty `asm` hides how it came about, so no loop works it out again."""
    identity = ir.FunctionType(POINTER, [POINTER])
    hidden = code.ir.asm(identity, "", "=r,0", [code.address(pointer)], side_effect=False)
    return Pointer(hidden, pointer.dtype)


def load(code: Code, pointer: Pointer, count: Size | None = None, stride: Size = 1) -> Vec:
    lanes, element, align = code.target.lanes, STORED_AS[pointer.dtype], pointer.dtype.itemsize
    count = lanes if count is None else count
    whole = ir.VectorType(element, lanes)

    def read(at: Pointer, kind: ir.Type) -> ir.Value:
        return code.ir.load(code.address(at), align=align, typ=kind)

    if stride == 0 or count == 1:
        value = splat(code, read(pointer, element))
    elif stride == 1 and count == lanes:
        value = read(pointer, whole)
    elif stride == 1 and (_is_masked(code, pointer, count) or _is_sliver(code, count)):
        name, mask = f"llvm.masked.load.{mangled(whole)}.p0", first_lanes(code, count).value
        value = code.call(name, whole, code.address(pointer), I32(align), mask, whole(None))
    elif stride == 1 and isinstance(count, int):
        part = read(pointer, ir.VectorType(element, count))
        value = shuffle(code, part, part.type(None), [min(i, count) for i in range(lanes)])
    else:
        value = whole(None)
        for lane, offset in _lane_offsets(code, count, stride):
            value = code.ir.insert_element(value, read(pointer + offset, element), I32(lane))
    if pointer.dtype is DType.BOOL:
        value = code.ir.icmp_unsigned("!=", value, whole(None))
    return Vec(code, value, pointer.dtype)


def load_segment(code: Code, pointer: Pointer) -> Vec:
    """Arm's load of four words, which repeats them in every 128 bits of the vector."""
    if code.target.vscale < 2:
        return load(code, pointer)
    kind = vector_type(code, pointer.dtype)
    value = sve.call(code, "ld1rq", kind, sve.all_lanes(code), code.address(pointer))
    return Vec(code, value, pointer.dtype)


def store(pointer: Pointer, vector: Vec, count: Size | None = None, stride: Size = 1) -> None:
    code, value, align = vector.code, vector.value, pointer.dtype.itemsize
    lanes = code.target.lanes
    count = lanes if count is None else count
    if pointer.dtype is DType.BOOL:
        value = code.ir.zext(value, ir.VectorType(I8, lanes))

    if stride == 1 and count == lanes:
        code.ir.store(value, code.address(pointer), align)
    elif stride == 1 and _is_masked(code, pointer, count):
        name, mask = f"llvm.masked.store.{mangled(value.type)}.p0", first_lanes(code, count).value
        code.call(name, ir.VoidType(), value, code.address(pointer), I32(align), mask)
    elif stride == 1 and isinstance(count, int):
        code.ir.store(shuffle(code, value, value, range(count)), code.address(pointer), align)
    else:
        # Last lane first, so that the surplus lanes' writes are overwritten by the right one.
        for lane, offset in reversed(_lane_offsets(code, count, stride)):
            scalar = code.ir.extract_element(value, I32(lane))
            code.ir.store(scalar, code.address(pointer + offset), align)


def _is_masked(code: Code, pointer: Pointer, count: Size) -> bool:
    if code.target.masks == "slow":
        return not isinstance(count, int) and pointer.dtype.itemsize >= 4
    # A power of two is one plain instruction on a shorter register.
    return code.target.masks == "fast" and not (isinstance(count, int) and count.bit_count() == 1)


def _is_sliver(code: Code, count: Size) -> bool:
    """Whether it is an eighth of a vector or less, which LLVM 22 can abort on with AVX-512."""
    return isinstance(count, int) and count * 8 <= code.target.lanes


def _lane_offsets(code: Code, count: Size, stride: Size) -> list[tuple[int, Size]]:
    """With a run-time count, surplus lanes repeat the last element, which needs no branch."""
    if isinstance(count, int):
        return [(lane, lane * stride) for lane in range(count)]
    return [(lane, lane and minimum(lane, count - 1) * stride) for lane in range(code.target.lanes)]
