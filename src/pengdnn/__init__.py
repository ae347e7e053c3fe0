"""JIT-compiled CPU operators for ranking models.

The public interface is the names below, and those of `pengdnn.tensorflow` and `pengdnn.torch`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pengdnn.bundle.model import load
from pengdnn.errors import PengDNNError
from pengdnn.threads import set_num_threads

if TYPE_CHECKING:
    from pengdnn.ops.attention import attention
    from pengdnn.ops.channels import local_response_norm, shuffle
    from pengdnn.ops.concat import concat
    from pengdnn.ops.convolution import Convolution, Deconvolution
    from pengdnn.ops.elementwise import elementwise, sigmoid
    from pengdnn.ops.embedding import embedding, embedding_bag, quantize_rows, sparse_matmul
    from pengdnn.ops.linear import Linear
    from pengdnn.ops.matmul import matmul
    from pengdnn.ops.norms import batch_norm, group_norm, layer_norm, rms_norm
    from pengdnn.ops.pooling import average_pool, max_pool
    from pengdnn.ops.ranking import top_k
    from pengdnn.ops.reduce import reduce
    from pengdnn.ops.reorder import reorder
    from pengdnn.ops.resampling import resample
    from pengdnn.ops.softmax import log_softmax, softmax

__version__ = "0.1.0"
__all__ = [
    "Convolution",
    "Deconvolution",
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
    "load",
    "local_response_norm",
    "log_softmax",
    "matmul",
    "max_pool",
    "quantize_rows",
    "reduce",
    "reorder",
    "resample",
    "rms_norm",
    "set_num_threads",
    "shuffle",
    "sigmoid",
    "softmax",
    "sparse_matmul",
    "top_k",
]

_OPERATORS = {
    "attention": ("attention",),
    "channels": ("local_response_norm", "shuffle"),
    "concat": ("concat",),
    "convolution": ("Convolution", "Deconvolution"),
    "elementwise": ("elementwise", "sigmoid"),
    "embedding": ("embedding", "embedding_bag", "quantize_rows", "sparse_matmul"),
    "linear": ("Linear",),
    "matmul": ("matmul",),
    "norms": ("batch_norm", "group_norm", "layer_norm", "rms_norm"),
    "pooling": ("average_pool", "max_pool"),
    "ranking": ("top_k",),
    "reduce": ("reduce",),
    "reorder": ("reorder",),
    "resampling": ("resample",),
    "softmax": ("log_softmax", "softmax"),
}


def __getattr__(name: str) -> object:
    """Operators are imported on first use, as they bring the compiler and `load` needs none."""
    for module, names in _OPERATORS.items():
        if name in names:
            globals()[name] = found = getattr(import_module(f"pengdnn.ops.{module}"), name)
            return found
    raise AttributeError(f"module 'pengdnn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
