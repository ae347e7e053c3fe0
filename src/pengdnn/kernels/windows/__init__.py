"""Convolution and pooling: a window of taps that slides over [batch, *space, channels].

`geometry` says where the taps fall. `dense` runs the GEMM's micro-kernel on pixels that `table`
points to. `channelwise` has the loops of `depthwise` and `pools`, where channels do not mix.
"""

from pengdnn.kernels.windows.dense import Dense, PackFilters
from pengdnn.kernels.windows.depthwise import Depthwise
from pengdnn.kernels.windows.geometry import Slide, Window, Windowed
from pengdnn.kernels.windows.pools import AveragePool, MaxPool
from pengdnn.kernels.windows.resample import Resample

__all__ = [
    "AveragePool",
    "Dense",
    "Depthwise",
    "MaxPool",
    "PackFilters",
    "Resample",
    "Slide",
    "Window",
    "Windowed",
]
