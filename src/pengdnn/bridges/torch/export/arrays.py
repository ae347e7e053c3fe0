"""Tensors as NumPy arrays, and back. NumPy's bfloat16 is unknown to PyTorch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pengdnn.jit.dtypes import DType


def array_of(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().contiguous()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy()).view(DType.BF16.numpy)
    return np.asarray(tensor.numpy())


def tensor_of(array: NDArray[Any]) -> Any:
    if array.dtype == DType.BF16.numpy:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
