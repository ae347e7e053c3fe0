"""Checks users' arrays and brings them into a form that programs take."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike, NDArray

from pengdnn.ir import Builder, Value
from pengdnn.jit.dtypes import BYTES, HALVES, DType
from pengdnn.jit.size import Shape, symbol
from pengdnn.native._runtime import Executable
from pengdnn.ops.dlpack import from_dlpack

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
KnownStrides: TypeAlias = tuple[int | None, int | None]

FLOATS = (DType.F32, *HALVES)
INTEGERS = (DType.I64, DType.I32)
EVERY_TYPE = (*FLOATS, *INTEGERS, *BYTES, DType.BOOL)


def as_array(x: object, name: str) -> Array:
    """An aligned array on the same memory, where that is possible."""
    array = _on_same_memory(x, name)
    return array if array.flags.aligned else array.copy()


def _on_same_memory(x: object, name: str) -> Array:
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"{name} must be a NumPy or DLPack array, not {type(x).__name__}")
    if getattr(x, "is_neg", bool)():  # PyTorch would export it without its sign.
        raise TypeError(f"{name} is a lazily negated tensor; convert it with .resolve_neg()")
    try:
        return from_dlpack(x)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read through DLPack: {error}") from None


def as_typed(x: object, name: str, types: Sequence[DType]) -> Array:
    """An array of one of `types`, of which the first is the one to suggest."""
    array = as_array(x, name)
    if DType.of(array.dtype) not in types:
        raise TypeError(
            f"{name} has type {array.dtype}, but {_listed(types)} is needed; "
            f"convert it with .astype(numpy.{types[0].numpy})"
        )
    return array


def as_floats(x: object, name: str) -> Floats:
    return as_typed(x, name, (DType.F32,))


def as_dense(x: object, name: str, types: Sequence[DType] = FLOATS) -> Array:
    """Row-major, which may take a copy."""
    return np.asarray(as_typed(x, name, types), order="C")


def result_type(
    dtype: DTypeLike | None, default: DType, types: Sequence[DType] = FLOATS, name: str = "dtype"
) -> DType:
    """What a `dtype` argument asks for."""
    if dtype is None:
        return default
    with suppress(TypeError):
        if (chosen := DType.of(np.dtype(dtype))) in types:
            return chosen
    raise TypeError(f"{name} must be {_listed(types)}, not {dtype!r}")


def axis_of(axis: int, rank: int) -> int:
    if not isinstance(axis, Integral):
        raise TypeError(f"axis must be an integer, not {type(axis).__name__}")
    return normalize_axis_index(axis, rank)


def one_of(choice: object, name: str, choices: Collection[str]) -> None:
    if not isinstance(choice, str) or choice not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {choice!r}")


def _listed(types: Sequence[DType]) -> str:
    *others, last = (str(each.numpy) for each in types)
    return f"{', '.join(others)} or {last}" if others else last


def run_into(
    out: Array | None,
    shape: tuple[int, ...],
    program: Executable,
    inputs: dict[str, Array],
    computed_as: tuple[int, ...],
    dtype: DType = DType.F32,
    in_place: bool = False,
) -> Array:
    """The program's result has the elements of `shape`, in the axes of `computed_as`.

    With `in_place`, `out` may be one of the inputs, though still not overlap one in any other way.
    """
    arrays = tuple(inputs.values())
    if out is None:
        result: Array = program.run(arrays)
        return result if shape == computed_as else result.reshape(shape)
    goal = _checked_out(out, shape, dtype)
    near = {name: array for name, array in inputs.items() if np.may_share_memory(goal, array)}
    for name, array in near.items():
        is_same = in_place and _layout(array) == _layout(goal)
        if not is_same and np.shares_memory(goal, array):
            raise ValueError(f"out overlaps {name}")
    if goal.flags.c_contiguous and goal.flags.aligned and not near:
        program.run(arrays, goal.reshape(computed_as))
    else:
        goal[...] = program.run(arrays).reshape(shape)
    return out


def _checked_out(out: object, shape: tuple[int, ...], dtype: DType) -> Array:
    goal = _on_same_memory(out, "out")
    if goal.dtype != dtype.numpy or isinstance(out, np.generic):
        raise TypeError(f"out must be an array of {dtype.numpy}, like the result")
    if goal.shape != shape:
        raise ValueError(f"out has shape {goal.shape}, but the result has shape {shape}")
    if not goal.flags.writeable:
        raise ValueError("out is read-only")
    if goal.size and 0 in _layout(goal)[2]:
        raise ValueError("out has a stride of 0, so its elements overlap each other")
    return goal


def _layout(array: Array) -> tuple[int, tuple[int, ...], list[int]]:
    strides = [step for step, size in zip(array.strides, array.shape, strict=True) if size > 1]
    return array.ctypes.data, array.shape, strides


def known_strides(array: Array, vector_axis: int = -1) -> KnownStrides:
    """What is worth compiling in about the last two strides: which is 1, or that one is 0."""
    for axis, stride in (vector_axis, 1), (vector_axis, 0), (-3 - vector_axis, 1):
        if array.shape[axis] <= 1 or array.strides[axis] == stride * array.itemsize:
            return (None, stride) if axis == -1 else (stride, None)
    return None, None


def sizes(name: str, rank: int) -> Shape:
    return tuple(symbol(f"{name}.{axis}") for axis in range(rank))


def strided_input(
    build: Builder, name: str, shape: Shape, known: KnownStrides, dtype: DType = DType.F32
) -> Value:
    fixed = (None,) * (len(shape) - 2) + known
    free = sizes(f"{name}.stride", len(shape))
    strides = tuple(f if k is None else k for k, f in zip(fixed, free, strict=True))
    return build.input(name, dtype, shape, strides=strides)
