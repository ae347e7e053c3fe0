"""ATen's ops in terms of the neutral graph.

Each is a small function of a `Call` and of the op's own arguments, in which tensors are values and
symbolic integers are sizes. An op with an argument that its function lacks stays with PyTorch.
"""

from pengdnn.bridges.torch.translate import arithmetic, attention, layers, movement, windows
from pengdnn.bridges.torch.translate.call import Call

TRANSLATORS = arithmetic.OPS | attention.OPS | layers.OPS | movement.OPS | windows.OPS

__all__ = ["TRANSLATORS", "Call"]
