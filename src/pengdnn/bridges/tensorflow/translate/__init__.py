"""TensorFlow's ops in terms of the neutral graph. Each is a small function of a `Call`."""

from pengdnn.bridges.tensorflow.translate import arithmetic, layers, movement
from pengdnn.bridges.tensorflow.translate.call import DTYPES, Call
from pengdnn.bridges.tensorflow.translate.sizes import FOLDERS

TRANSLATORS = arithmetic.OPS | layers.OPS | movement.OPS

__all__ = ["DTYPES", "FOLDERS", "TRANSLATORS", "Call"]
