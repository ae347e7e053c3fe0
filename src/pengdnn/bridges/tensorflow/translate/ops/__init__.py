"""TensorFlow's ops in terms of the neutral graph. Each is a small function of a `Call`."""

from pengdnn.bridges.tensorflow.translate.ops import (
    arithmetic,
    indexing,
    layers,
    movement,
    reductions,
    slices,
    windows,
)
from pengdnn.bridges.tensorflow.translate.ops.call import DTYPES, Call
from pengdnn.bridges.tensorflow.translate.ops.sizes import FOLDERS

TRANSLATORS = {
    op: translator
    for module in (arithmetic, indexing, layers, movement, reductions, slices, windows)
    for op, translator in module.OPS.items()
}
# TensorFlow rounds a narrow type after each op, and one differing rounding would show in a score.
KEEP_BITS = {
    *(*movement.OPS, *slices.OPS, "Cast", "Select", "SelectV2"),
    *("Gather", "GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd"),
}

__all__ = ["DTYPES", "FOLDERS", "KEEP_BITS", "TRANSLATORS", "Call"]
