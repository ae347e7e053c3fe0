"""Checks users' arrays and brings them into a form that programs take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pengdnn.graph import Builder, Value
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import Shape, symbol
from pengdnn.native._runtime import Executable

Floats: TypeAlias = NDArray[np.float32]
KnownStrides: TypeAlias = tuple[int | None, int | None]


def as_array(x: object, name: str) -> NDArray[Any]:
    """An aligned array on the same memory, where that is possible."""
    if not isinstance(x, np.ndarray | np.generic):
        if not hasattr(x, "__dlpack__"):
            raise TypeError(f"{name} must be a NumPy or DLPack array, not {type(x).__name__}")
        x = np.from_dlpack(x)
    array = np.asarray(x)
    return array if array.flags.aligned else array.copy()


def as_floats(x: object, name: str) -> Floats:
    array = as_array(x, name)
    if array.dtype != np.float32:
        raise TypeError(
            f"{name} has type {array.dtype}, but float32 is needed; "
            "convert it with .astype(numpy.float32)"
        )
    return array


def run_into(
    out: Floats | None,
    shape: tuple[int, ...],
    program: Executable,
    inputs: dict[str, Floats],
    computed_as: tuple[int, ...],
) -> Floats:
    """The program's result has the elements of `shape`, in the axes of `computed_as`."""
    arrays = tuple(inputs.values())
    if out is None:
        result: Floats = program.run(arrays)
        return result if shape == computed_as else result.reshape(shape)
    if not isinstance(out, np.ndarray) or out.dtype != np.float32:
        raise TypeError("out must be a NumPy array of float32")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    near = {name: array for name, array in inputs.items() if np.may_share_memory(out, array)}
    for name, array in near.items():
        if np.shares_memory(out, array):
            raise ValueError(f"out overlaps {name}")
    if out.flags.c_contiguous and out.flags.aligned and not near:
        program.run(arrays, np.asarray(out).reshape(computed_as))
    else:
        out[...] = program.run(arrays).reshape(shape)
    return out


def known_strides(array: Floats, vector_axis: int = -1) -> KnownStrides:
    """What is worth compiling in about the last two strides: which is 1, or that one is 0."""
    for axis, stride in (vector_axis, 1), (vector_axis, 0), (-3 - vector_axis, 1):
        if array.shape[axis] <= 1 or array.strides[axis] == stride * array.itemsize:
            return (None, stride) if axis == -1 else (stride, None)
    return None, None


def sizes(name: str, rank: int) -> Shape:
    return tuple(symbol(f"{name}.{axis}") for axis in range(rank))


def strided_input(build: Builder, name: str, shape: Shape, known: KnownStrides) -> Value:
    fixed = (None,) * (len(shape) - 2) + known
    free = sizes(f"{name}.stride", len(shape))
    strides = tuple(f if k is None else k for k, f in zip(fixed, free, strict=True))
    return build.input(name, DType.F32, shape, strides=strides)
