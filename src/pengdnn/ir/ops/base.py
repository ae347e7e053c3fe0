from collections.abc import Callable
from dataclasses import dataclass

from pengdnn.ir.builder import Builder
from pengdnn.ir.graph import Op, Value
from pengdnn.jit.size import Size, symbol
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target

FIRST_ITEM = symbol("tile.first")
ITEM_COUNT = symbol("tile.count")


@dataclass(frozen=True)
class Site:
    """Where one tile of a value is computed."""

    out: View
    operands: tuple[View, ...]
    target: Target
    guard: Callable[[str], Guard]
    """Takes what the error for a bad id calls the operation."""
    workspace: Callable[[Size], View]
    """Takes a number of floats, and gives room for them that is the running thread's own."""


class KernelOp(Op):
    """An operation that brings its own lowering."""

    def kernel(self, site: Site) -> Kernel:
        raise NotImplementedError

    def operand_axes(self, value: Value, axis: int) -> list[int | None] | None:
        """For tiles along an axis of the result, as `tiling.operand_axes`."""
        return None

    def laid_out(self, build: Builder, value: Value, target: Target) -> Value | None:
        """A rule that runs after fusion, to put operands into the layouts that the kernel reads."""
        return None
