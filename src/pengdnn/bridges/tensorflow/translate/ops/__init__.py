"""TensorFlow's ops in terms of the neutral graph. Each is a small function of a `Call`."""

from pengdnn.bridges.tensorflow.translate.ops import (
    arithmetic,
    counts,
    crosses,
    examples,
    indexing,
    layers,
    movement,
    ragged,
    reductions,
    slices,
    sparse,
    strings,
    windows,
)
from pengdnn.bridges.tensorflow.translate.ops.call import DTYPES, Call
from pengdnn.bridges.tensorflow.translate.ops.sizes import FOLDERS

_ON_NUMBERS = arithmetic, counts, indexing, layers, movement, reductions, slices, windows
_ON_FEATURES = crosses, examples, ragged, sparse, strings
TRANSLATORS = {
    op: translator for module in _ON_NUMBERS + _ON_FEATURES for op, translator in module.OPS.items()
}
# TensorFlow rounds a narrow type after each op, and one differing rounding would show in a score.
KEEP_BITS = {
    *(*movement.OPS, *slices.OPS, "Cast", "Select", "SelectV2"),
    *("Gather", "GatherV2", "GatherNd", "ResourceGather", "ResourceGatherNd"),
}
TAKE_STRINGS = {
    *(op for module in _ON_FEATURES for op in module.OPS),
    *(KEEP_BITS - {"Cast"}),
    *("Equal", "NotEqual", "Assert"),
}

__all__ = ["DTYPES", "FOLDERS", "KEEP_BITS", "TAKE_STRINGS", "TRANSLATORS", "Call"]
