"""ATen's ops in terms of the neutral graph.

Each is a small function of a `Call` and of the op's own arguments, in which tensors are values and
symbolic integers are sizes. An op with an argument that its function lacks stays with PyTorch.
"""

from pengdnn.bridges.torch.translate.ops import (
    arithmetic,
    attention,
    layers,
    lookups,
    movement,
    reductions,
    windows,
    writes,
)
from pengdnn.bridges.torch.translate.ops.call import Call

TRANSLATORS = {
    op: translator
    for module in (arithmetic, attention, layers, lookups, movement, reductions, windows, writes)
    for op, translator in module.OPS.items()
}

__all__ = ["TRANSLATORS", "Call"]
