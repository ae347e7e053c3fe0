from enum import IntEnum

import numpy as np


class DType(IntEnum):
    """Element types. The numbers are part of the program format."""

    ANY = 0
    """An argument that is there for its shape alone."""
    F32 = 1
    I32 = 2
    I64 = 3
    BOOL = 4

    @property
    def numpy(self) -> np.dtype[np.generic]:
        return np.dtype(_NUMPY_NAMES[self])

    @property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @property
    def is_integer(self) -> bool:
        return self in (DType.I32, DType.I64)

    @staticmethod
    def of(dtype: np.dtype[np.generic]) -> "DType":
        return next((d for d, name in _NUMPY_NAMES.items() if dtype == name), DType.ANY)


_NUMPY_NAMES = {DType.F32: "float32", DType.I32: "int32", DType.I64: "int64", DType.BOOL: "bool"}
