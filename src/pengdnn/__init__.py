"""JIT-compiled CPU operators for ranking models.

The names below and those of `pengdnn.tensorflow` are the public interface. All else may change.
"""

from pengdnn.errors import PengDNNError
from pengdnn.ops.activations import sigmoid, softmax
from pengdnn.ops.concat import concat
from pengdnn.ops.linear import Linear
from pengdnn.ops.matmul import matmul
from pengdnn.ops.programs import set_num_threads

__version__ = "0.1.0"
__all__ = ["Linear", "PengDNNError", "concat", "matmul", "set_num_threads", "sigmoid", "softmax"]
