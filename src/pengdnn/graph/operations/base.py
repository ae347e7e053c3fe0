from collections.abc import Callable
from dataclasses import dataclass

from pengdnn.graph.ir import Op, Value
from pengdnn.graph.rewriting import Rewriter
from pengdnn.jit.size import Size
from pengdnn.kernels.faults import Guard
from pengdnn.kernels.kernel import Kernel
from pengdnn.kernels.view import View
from pengdnn.targets import Target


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

    def laid_out(self, build: Rewriter, value: Value, target: Target) -> Value | None:
        """A rule that runs after fusion, to put operands into the layouts that the kernel reads."""
        return None
