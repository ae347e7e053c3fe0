from collections.abc import Sequence
from dataclasses import dataclass

from pengdnn.ir.builder import Builder
from pengdnn.ir.graph import Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.jit.size import total
from pengdnn.kernels.elementwise.join import Join
from pengdnn.kernels.kernel import Kernel


@dataclass(frozen=True)
class JoinColumns(KernelOp):
    def kernel(self, site: Site) -> Kernel:
        assert all(part.strides[0] == part.shape[1] for part in site.operands)
        return Join(site.out, site.operands)

    def operand_axes(self, value: Value, axis: int) -> list[int | None] | None:
        return [0] * len(value.operands) if axis == 0 else None


def join_columns(build: Builder, parts: Sequence[Value]) -> Value:
    """A concat of row-major inputs, which unlike computed parts cannot be written in place."""
    shape = parts[0].shape[0], total(part.shape[1] for part in parts)
    return build.make(JoinColumns(), parts, parts[0].dtype, shape)
