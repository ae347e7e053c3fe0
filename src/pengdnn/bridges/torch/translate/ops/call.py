"""What a translator sees of its node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pengdnn.bridges.torch.model.tensors import dtype_of, shape_of
from pengdnn.ir import Builder, Unsupported, Value
from pengdnn.ir.ops.numbers import scalar
from pengdnn.jit.dtypes import HALVES, DType
from pengdnn.jit.size import Poly, Shape

Translator: TypeAlias = Callable[..., Value | Sequence[Value]]
Operand: TypeAlias = Value | Poly | float


@dataclass(frozen=True)
class Call:
    node: Any
    build: Builder

    @property
    def op(self) -> str:
        return op_name(self.node)

    @property
    def dtype(self) -> DType:
        """The type of the first result, as tracing found it."""
        return dtype_of(self._result)

    @property
    def shape(self) -> Shape:
        return shape_of(self._result)

    def is_used(self, result: int) -> bool:
        """Whether any node takes that one of the op's several results."""
        return any(user.args[1:] == (result,) for user in self.node.users)

    def operand(self, x: Operand, dtype: DType | None = None) -> Value:
        """In the result's type or `dtype`. As in PyTorch, halves are worked on in f32."""
        dtype = dtype or self.dtype
        working = DType.F32 if dtype.is_float else dtype
        if isinstance(x, Value):
            if x.dtype.is_float and not dtype.is_float and dtype is not DType.BOOL:
                wide = DType.I64 if dtype.itemsize == 1 else dtype  # A byte wraps.
                x = self.build.cast_as_hosts_do(x, wide)
            return self.build.cast(self.build.cast(x, dtype), working)
        if isinstance(x, Poly):
            return self.operand(scalar(self.build, x, DType.I64), dtype)
        if dtype in HALVES:
            with np.errstate(over="ignore"):
                x = float(np.array(x, np.float32).astype(dtype.numpy))
        if dtype.is_float or dtype is DType.BOOL:
            return self.build.constant(x if dtype.is_float else bool(x), working)
        limits = np.iinfo(dtype.numpy.name)
        if not limits.min <= x <= limits.max:
            raise Unsupported(f"{x} does not fit {dtype.name.lower()}")
        return self.build.constant(int(x), dtype)

    def apply(self, function: str, *operands: Operand) -> Value:
        """One function inside an op. Unlike `operand`, it rounds no operand to 16 bits first."""
        return self.build.apply(function, *(self._worked_on(x) for x in operands))

    def _worked_on(self, x: Operand) -> Value:
        return self.operand(x, DType.F32 if self.dtype.is_float else None)

    @property
    def _result(self) -> Any:
        result = self.node.meta["val"]
        return result[0] if isinstance(result, tuple | list) else result


def op_name(node: Any) -> str:
    """`relu` or `add.Tensor` for ATen's ops, and the full name for others."""
    return str(node.target).removeprefix("aten.").removesuffix(".default")


def whole_number(size: object) -> int:
    if not isinstance(size, int):
        raise Unsupported("a setting depends on the request")
    return size
