"""NumPy's `from_dlpack`, which lacks bfloat16, extended to it."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pengdnn.jit.dtypes import DType

_UINT, _BFLOAT = 1, 4
_VERSIONED_HEADER = 32  # Bytes of version, context, deleter and flags before the tensor.
_on_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_pointer_in = _on_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """How a DLTensor starts."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


class _Exporter:
    """Exports bfloat16 as uint16, by editing the exported description, which the consumer owns."""

    def __init__(self, source: Any) -> None:
        self.source, self.is_bfloat = source, False

    def __dlpack__(self, **options: Any) -> object:
        capsule = self.source.__dlpack__(**options)
        name = _name_of(capsule)
        header = _VERSIONED_HEADER if name == b"dltensor_versioned" else 0
        tensor = _Tensor.from_address(_pointer_in(capsule, name) + header)
        if tensor.type_code == _BFLOAT:
            tensor.type_code, self.is_bfloat = _UINT, True
        return capsule


def from_dlpack(x: object) -> NDArray[Any]:
    exporter: Any = _Exporter(x)
    array = np.from_dlpack(exporter)
    return array.view(DType.BF16.numpy) if exporter.is_bfloat else array
