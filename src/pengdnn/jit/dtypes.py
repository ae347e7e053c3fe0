from enum import IntEnum

import numpy as np


class DType(IntEnum):
    """Element types. The numbers are part of the program format.

    The narrow ones, from BF16 on, are only copied, converted and multiplied as matrices.
    """

    ANY = 0
    """An argument that is there for its shape alone."""
    F32 = 1
    I32 = 2
    I64 = 3
    BOOL = 4
    BF16 = 5
    F16 = 6
    I8 = 7
    U8 = 8
    STRING = 9
    """A handle, which generated code may move. Only the runtime's functions read its bytes."""
    VOCABULARY = 10
    """A scalar argument: a table of keys and values that the host has built."""
    STRING_TABLE = 11
    """An argument whose strings stay in the host's own form, as too many to make handles of."""

    @property
    def numpy(self) -> np.dtype[np.generic]:
        if self is DType.BF16:
            import ml_dtypes  # Only now, as it can take a second.

            return np.dtype(ml_dtypes.bfloat16)  # type: ignore[no-any-return]
        return _NUMPY[self]

    @property
    def itemsize(self) -> int:
        return _HANDLE_BYTES if self in HANDLES else 2 if self in HALVES else self.numpy.itemsize

    @property
    def is_integer(self) -> bool:
        """Whether it is I32 or I64, which have arithmetic and can be ids. Bytes do not count."""
        return self in (DType.I32, DType.I64)

    @property
    def is_float(self) -> bool:
        return self in (DType.F32, *HALVES)

    @staticmethod
    def of(dtype: np.dtype[np.generic]) -> "DType":
        own = _OURS.get(dtype := np.dtype(dtype), DType.ANY)
        return DType.BF16 if not own and dtype.name == "bfloat16" else own


HALVES = (DType.BF16, DType.F16)
BYTES = (DType.I8, DType.U8)
HANDLES = (DType.STRING, DType.VOCABULARY, DType.STRING_TABLE)
_HANDLE_BYTES = 8

_NUMPY: dict[DType, np.dtype[np.generic]] = {
    DType.F32: np.dtype(np.float32),
    DType.I32: np.dtype(np.int32),
    DType.I64: np.dtype(np.int64),
    DType.BOOL: np.dtype(np.bool_),
    DType.F16: np.dtype(np.float16),
    DType.I8: np.dtype(np.int8),
    DType.U8: np.dtype(np.uint8),
}
_OURS = {theirs: ours for ours, theirs in _NUMPY.items()}
