from collections.abc import Iterable
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from pengdnn.ir import Builder, Graph
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable, Layer
from pengdnn.ops import programs
from pengdnn.ops.arrays import Array, as_array, as_typed, result_type, run_into
from pengdnn.ops.post_ops import PostOp, parse_chain
from pengdnn.ops.quantization import OPERAND_TYPES, Side, Types, parse_types, stretched, type_of

_ALL_F32 = Types()


class Linear(Layer):
    """`post_ops(x @ weights_kn + bias)`, compiled for this layer and packed once.

    Call it as `layer(x, out=None)`, where `x` is [..., K] and the result [..., N].

    It keeps its own copy of all that it is given, takes any batch size without compiling again,
    and may be called from several threads at once. The bias and the operands of post-ops are
    numbers, or arrays that broadcast to [batch, N].

    The weights stay in their own type: float32, bfloat16, float16, int8 or uint8. `x` has
    `x_dtype`. Types, scales and zero points mean what they do in `matmul`; those of `x` are
    numbers, and the others are numbers or have one entry for each of the N columns.
    """

    def __init__(
        self,
        weights_kn: object,
        bias: object = None,
        post_ops: Iterable[PostOp] = (),
        *,
        x_dtype: DTypeLike = np.float32,
        dtype: DTypeLike | None = None,
        x_scale: object = None,
        x_zero_point: object = None,
        weights_scale: object = None,
        weights_zero_point: object = None,
        out_scale: object = None,
        out_zero_point: object = None,
    ) -> None:
        weights = as_typed(weights_kn, "weights_kn", OPERAND_TYPES)
        if weights.ndim != 2:
            raise ValueError(f"weights_kn must be a [K, N] matrix, not of shape {weights.shape}")
        self._k, self._n = weights.shape
        chain = parse_chain(bias, post_ops)
        for name, operand in chain.operands.items():
            if operand.ndim > 2 or operand.shape[-1:] not in ((), (1,), (self._n,)):
                raise ValueError(
                    f"{name} has shape {operand.shape}, "
                    f"which does not broadcast to [batch, {self._n}]"
                )
        x = Side(
            "x", result_type(x_dtype, DType.F32, OPERAND_TYPES, "x_dtype"), x_scale, x_zero_point
        )
        w = Side("weights", DType.of(weights.dtype), weights_scale, weights_zero_point)
        self._types, sides = parse_types(x, w, self._k, chain, dtype, out_scale, out_zero_point)
        operands = dict(chain.operands)
        for side, columns in zip(sides, (1, self._n, self._n), strict=True):
            operands |= {name: stretched(array, name, (1, columns)) for name, array in side.items()}
        shapes = tuple((name, operand.shape) for name, operand in operands.items())
        program = programs.program(
            linear_graph, self._k, self._n, chain.functions, shapes, self._types
        )
        copies = tuple(np.array(array, order="C") for array in (weights, *operands.values()))
        self._program = Executable(program, copies)
        super().__init__(self._program)

    def _convert_and_call(self, x: object, out: Array | None = None) -> Array:
        array, needed = as_array(x, "x"), self._types.a.numpy
        if array.dtype != needed:
            raise TypeError(
                f"x has type {array.dtype}, but the layer's x_dtype is {needed}; "
                f"convert it with .astype({needed.name!r})"
            )
        if array.shape[-1:] != (self._k,):
            raise ValueError(f"x has shape {array.shape}, but its last size must be {self._k}")
        rows, shape = prod(array.shape[:-1]), (*array.shape[:-1], self._n)
        matrix = np.ascontiguousarray(array).reshape(rows, self._k)
        return run_into(
            out, shape, self._program, {"x": matrix}, (rows, self._n), self._types.result
        )


def linear_graph(
    k: int,
    n: int,
    functions: tuple[str, ...],
    operands: tuple[tuple[str, tuple[int, ...]], ...],
    types: Types = _ALL_F32,
) -> Graph:
    build = Builder()
    build.label = "the batch of x and the rows of a post-op's operand"
    x = build.input("x", types.a, (symbol("batch"), k))
    weights = build.input("weights_kn", types.b, (k, n), is_weight=True)
    given = {name: build.input(name, type_of(name), shape, True) for name, shape in operands}
    return build.graph(types.product(build, x, weights, given, functions))
