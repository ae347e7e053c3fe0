from llvmlite import ir

from pengdnn.jit.code import POINTER, STORED_AS, Code, Pointer
from pengdnn.jit.dtypes import DType


def local_array(code: Code, dtype: DType, count: int) -> Pointer:
    """Room on the running thread's stack, aligned for vectors and not initialised."""
    slot = code.slot(ir.ArrayType(STORED_AS[dtype], count))
    slot.type, slot.align = POINTER, 4 * code.target.lanes
    return Pointer(slot, dtype)
