"""A layer whose input comes from a ReLU, and so is likely to be mostly zeros."""

from dataclasses import dataclass, replace

from pengdnn.ir.graph import TakesPostOps, Value
from pengdnn.ir.ops.base import KernelOp, Site
from pengdnn.kernels.gemm.skipping import SkippingGemm
from pengdnn.kernels.kernel import FIRST_UNIT, LAST_UNIT, Kernel


@dataclass(frozen=True)
class RectifiedMatMul(TakesPostOps, KernelOp):
    """Of a, packed weights, whether those are all finite, and the post-ops' operands."""

    def kernel(self, site: Site) -> Kernel:
        a, b, is_finite, *rest = site.operands
        gemm = SkippingGemm(
            site.out, a, b, True, tuple(rest), self.formula, None, FIRST_UNIT, LAST_UNIT, is_finite
        )
        return replace(gemm, workspace=site.workspace(gemm.workspace_words(site.target)))

    def operand_axes(self, value: Value, axis: int) -> list[int | None] | None:
        axes = [axis, None, None, *(axis for _ in value.operands[3:])]
        return axes if axis < value.rank - 1 else None
