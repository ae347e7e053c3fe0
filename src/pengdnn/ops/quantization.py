"""The types, scales and zero points around a product, which `matmul` and `Linear` share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Value
from pengdnn.jit.dtypes import BYTES, DType
from pengdnn.kernels.gemm import SUMS
from pengdnn.log import verbose
from pengdnn.ops.arrays import FLOATS, Array, as_array, result_type
from pengdnn.ops.post_ops import Chain, apply_chain, as_operand

OPERAND_TYPES = (*FLOATS, *BYTES)


@dataclass(frozen=True)
class Side:
    """An operand or the result, with the scale and zero point that the caller gave it."""

    name: str
    """What the names of those two arguments start with."""
    dtype: DType
    scale: object
    zero_point: object

    def arrays(self) -> Iterator[tuple[str, Array]]:
        if self.scale is not None:
            yield f"{self.name}_scale", as_operand(self.scale, f"{self.name}_scale")
        if self.zero_point is not None:
            yield f"{self.name}_zero_point", self._zero_points(f"{self.name}_zero_point")

    @property
    def reach(self) -> int:
        """The most that a byte can differ from its zero point."""
        return 128 if self.dtype is DType.I8 and self.zero_point is None else 255

    def _zero_points(self, name: str) -> Array:
        if self.dtype not in BYTES:
            raise TypeError(f"{name} is for int8 and uint8, not for {self.dtype.numpy}")
        is_number = isinstance(self.zero_point, Integral | float)
        points = np.asarray(self.zero_point) if is_number else as_array(self.zero_point, name)
        if points.dtype.kind not in "iu":
            raise TypeError(f"{name} has type {points.dtype}, but an integer type is needed")
        limits = np.iinfo(self.dtype.numpy.name)
        if points.size and not limits.min <= points.min() <= points.max() <= limits.max:
            raise ValueError(f"{name} must be between {limits.min} and {limits.max}")
        return points.astype(np.int32)


@dataclass(frozen=True)
class Types:
    """What a product's program depends on. Scales and zero points are inputs of it."""

    a: DType = DType.F32
    b: DType = DType.F32
    result: DType = DType.F32
    names: tuple[str, str] = ("a", "b")

    def product(
        self,
        build: Builder,
        a: Value,
        b: Value,
        given: Mapping[str, Value],
        functions: Sequence[str],
    ) -> Value:
        """`given` has the scales and zero points by name, and the post-ops' operands in order."""
        rest = dict(given)
        (a_scale, a_zero), (b_scale, b_zero), (out_scale, out_zero) = (
            (rest.pop(f"{name}_scale", None), rest.pop(f"{name}_zero_point", None))
            for name in (*self.names, "out")
        )
        y = _centred_product(build, a, b, a_zero, b_zero)
        if self.result is DType.I32:
            return y
        y, build.is_exact = build.cast(y, DType.F32), self.result in BYTES
        if build.is_exact and functions:
            verbose("the post-ops are correctly rounded, since their result is rounded to integers")
        both = a_scale and b_scale and build.apply("mul", a_scale, b_scale)
        if scale := both or a_scale or b_scale:
            y = build.apply("mul", y, scale)
        y = apply_chain(build, y, functions, iter(rest.values()))
        if self.result in BYTES:
            y = build.apply("round", build.apply("div", y, out_scale) if out_scale else y)
            y = build.apply("add", y, build.cast(out_zero, DType.F32)) if out_zero else y
        return build.cast(y, self.result)


def parse_types(
    a: Side,
    b: Side,
    depth: int,
    chain: Chain,
    dtype: DTypeLike | None,
    out_scale: object,
    out_zero_point: object,
) -> tuple[Types, list[dict[str, Array]]]:
    """The types, and the scales and zero points of a, of b and of the result, each by name."""
    if (a.dtype, b.dtype) not in SUMS:
        raise TypeError(
            f"{b.name} has type {b.dtype.numpy}, but int8 is needed "
            f"where {a.name} is {a.dtype.numpy}"
        )
    default, results = a.dtype, list(OPERAND_TYPES)
    if a.dtype in BYTES:
        if depth > (most := (2**31 - 1) // (a.reach * b.reach)):
            raise ValueError(
                f"{a.name} has {depth} columns, but sums of more than {most} could overflow int32"
            )
        is_exact = a.scale is None and b.scale is None and not chain.functions
        default, results = (DType.I32, [DType.I32, *results]) if is_exact else (DType.F32, results)
    out = Side("out", result_type(dtype, default, results), out_scale, out_zero_point)
    if out_scale is not None and out.dtype not in BYTES:
        raise TypeError(f"out_scale is for a dtype of int8 or uint8, not for {out.dtype.numpy}")
    types = Types(a.dtype, b.dtype, out.dtype, (a.name, b.name))
    return types, [dict(side.arrays()) for side in (a, b, out)]


def type_of(name: str) -> DType:
    """The type of a program's input for a scale, a zero point or a post-op."""
    return DType.I32 if name.endswith("_zero_point") else DType.F32


def stretched(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"{name} has shape {array.shape}, which does not broadcast to {shape}"
        ) from None


def _centred_product(
    build: Builder, a: Value, b: Value, a_zero: Value | None, b_zero: Value | None
) -> Value:
    """(a - a_zero) @ (b - b_zero), with a and b still narrow. Terms that wrap in I32 cancel."""
    sums = build.matmul(a, b)
    rows = build.cast(a, sums.dtype)
    if a_zero:
        column_sums = build.matmul(build.constant(1, a.dtype, (1, a.shape[-1])), b)
        excess = build.apply("mul", a_zero, column_sums)
        sums, rows = build.apply("sub", sums, excess), build.apply("sub", rows, a_zero)
    if b_zero:
        row_sums = build.reduce("sum", rows, rows.rank - 1)
        sums = build.apply(
            "sub", sums, build.apply("mul", row_sums, build.cast(b_zero, sums.dtype))
        )
    return sums
