"""Matrix products, in BLIS's words: MR x NR tiles, over KC-deep blocks of MC rows.

`blocking` picks the sizes, `pack` lays B out in panels, `tile` is the micro-kernel, `cover` picks
its shapes, and `wide` has the loops around those. `multipliers` has the instruction for each pair
of types, and `words` prepares a narrow A for it. `thin` is the dot-product form for one or two
columns, and `skipping` the form for an A that is mostly zeros. `either` picks between a narrow B
and its f32 copy.
"""

from pengdnn.kernels.gemm.blocking import Blocking
from pengdnn.kernels.gemm.multipliers import FMA, SUMS, Multiplier, multiplier_for
from pengdnn.kernels.gemm.pack import Pack
from pengdnn.kernels.gemm.thin import ThinGemm
from pengdnn.kernels.gemm.wide import Gemm

__all__ = ["FMA", "SUMS", "Blocking", "Gemm", "Multiplier", "Pack", "ThinGemm", "multiplier_for"]
