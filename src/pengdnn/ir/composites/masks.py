"""From a mask of positions to lengths."""

from pengdnn.ir import Builder, Value
from pengdnn.jit.dtypes import DType


def length_of(build: Builder, flags: Value) -> Value:
    """For each row of a matrix of flags, how far its last true one is. Less than 1 if none is."""
    counts = build.apply("add", build.iota(flags.shape[1], DType.I32), 1)
    last = build.reduce("max", build.apply("select", flags, counts, 0), 1)
    return build.reshape(last, flags.shape[:1])
