"""JIT-compiled CPU operators for ranking models.

The public interface is the names below, and those of `pengdnn.tensorflow` and `pengdnn.torch`.
"""

from pengdnn.errors import PengDNNError
from pengdnn.ops.attention import attention
from pengdnn.ops.concat import concat
from pengdnn.ops.convolution import Convolution
from pengdnn.ops.elementwise import elementwise, sigmoid
from pengdnn.ops.embedding import embedding, embedding_bag, quantize_rows, sparse_matmul
from pengdnn.ops.linear import Linear
from pengdnn.ops.matmul import matmul
from pengdnn.ops.norms import batch_norm, group_norm, layer_norm, rms_norm
from pengdnn.ops.pooling import average_pool, max_pool
from pengdnn.ops.programs import set_num_threads
from pengdnn.ops.ranking import top_k
from pengdnn.ops.reduce import reduce
from pengdnn.ops.reorder import reorder
from pengdnn.ops.softmax import log_softmax, softmax

__version__ = "0.1.0"
__all__ = [
    "Convolution",
    "Linear",
    "PengDNNError",
    "attention",
    "average_pool",
    "batch_norm",
    "concat",
    "elementwise",
    "embedding",
    "embedding_bag",
    "group_norm",
    "layer_norm",
    "log_softmax",
    "matmul",
    "max_pool",
    "quantize_rows",
    "reduce",
    "reorder",
    "rms_norm",
    "set_num_threads",
    "sigmoid",
    "softmax",
    "sparse_matmul",
    "top_k",
]
