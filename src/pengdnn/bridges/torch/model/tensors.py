"""Reads types, sizes and layouts off the fake tensors of a traced graph.

Only the expressions of symbolic sizes are looked at. Comparing the sizes themselves would add
guards, and so recompiles.
"""

from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

from pengdnn.ir import Unsupported
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, Size, exact_quotient, maximum, minimum, product, symbol, total
from pengdnn.kernels.view import row_major

DTYPES = {
    torch.float32: DType.F32,
    torch.int32: DType.I32,
    torch.int64: DType.I64,
    torch.bool: DType.BOOL,
    torch.bfloat16: DType.BF16,
    torch.float16: DType.F16,
    torch.int8: DType.I8,
    torch.uint8: DType.U8,
}


def dtype_of(tensor: Any) -> DType:
    """Also refuses whatever is not a plain array in the CPU's memory."""
    if not isinstance(tensor, torch.Tensor):
        raise Unsupported(f"no kernel takes or gives a {type(tensor).__name__}")
    if tensor.device.type != "cpu":
        raise Unsupported(f"it is on the device {tensor.device}")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_neg():
        raise Unsupported("a tensor is sparse, nested or lazily negated")
    return neutral_type(tensor.dtype)


def is_plain(tensor: Any) -> bool:
    """Whether it is a real tensor of no subclass, which a kernel could take."""
    try:
        dtype_of(tensor)
    except Unsupported:
        return False
    return type(tensor) in (torch.Tensor, torch.nn.Parameter)


def neutral_type(dtype: Any) -> DType:
    if dtype not in DTYPES:
        raise Unsupported(f"no kernel takes {dtype}")
    return DTYPES[dtype]


def shape_of(tensor: Any) -> Shape:
    shape = tuple(map(size_of, tensor.shape))
    if 0 in shape:
        raise Unsupported("a tensor is empty")
    return shape


def strides_of(tensor: Any) -> Shape | None:
    """None for a row-major tensor."""
    shape, strides = shape_of(tensor), tuple(map(size_of, tensor.stride()))
    return None if _is_row_major(shape, strides) else strides


def memory_order(tensor: Any) -> list[int] | None:
    """The axes from the outermost in, if the tensor has neither gaps nor overlaps."""
    shape, strides = shape_of(tensor), strides_of(tensor)
    if strides is None:
        return list(range(len(shape)))
    order = [axis for axis, size in enumerate(shape) if size == 1]
    inner: Size = 1
    while len(order) < len(shape):
        axis = next((a for a, s in enumerate(strides) if s == inner and a not in order), None)
        if axis is None:
            return None
        order, inner = [axis, *order], inner * shape[axis]
    return order


def size_of(size: Any) -> Size:
    if isinstance(size, int):
        return size
    return polynomial(size.node.expr, size.node.shape_env)


def polynomial(expression: Any, shapes: Any) -> Size:
    def is_natural(term: Any) -> bool:
        return bool(shapes.bound_sympy(term).lower >= 0)

    parts = [polynomial(argument, shapes) for argument in expression.args]
    match expression:
        case sympy.Integer():
            return int(expression)
        case sympy.Symbol() if expression.is_integer and is_natural(expression):
            return symbol(expression.name)
        case sympy.Add():
            return total(parts)
        case sympy.Mul():
            return product(parts)
        case sympy.Pow() if isinstance(parts[1], int) and parts[1] > 0:
            return product([parts[0]] * parts[1])
        case functions.FloorDiv() if all(map(is_natural, expression.args)):
            is_exact = exact_quotient(*parts) is not None  # Otherwise the divisor could be 0.
            return parts[0] // (parts[1] if is_exact else maximum(parts[1], 1))
        case functions.Max() | sympy.Max():
            return maximum(*parts)
        case functions.Min() | sympy.Min():
            return minimum(*parts)
    raise Unsupported(f"a size is {expression}")


def _is_row_major(shape: Shape, strides: Shape) -> bool:
    return all(n == 1 or a == b for n, a, b in zip(shape, strides, row_major(shape), strict=True))
