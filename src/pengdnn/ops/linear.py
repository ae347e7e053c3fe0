from collections.abc import Iterable
from math import prod

import numpy as np

from pengdnn.graph import Builder, Graph
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable, Layer
from pengdnn.ops import programs
from pengdnn.ops.arrays import Floats, as_floats, run_into
from pengdnn.ops.post_ops import PostOp, apply_chain, parse_chain


class Linear(Layer):
    """`post_ops(x @ weights_kn + bias)`, compiled for this layer and packed once.

    Call it as `layer(x, out=None)`, where `x` is [..., K] and the result [..., N].

    It keeps its own copy of all that it is given, takes any batch size without compiling again,
    and may be called from several threads at once. The bias and the operands of post-ops are
    numbers, or arrays that broadcast to [batch, N].
    """

    def __init__(
        self, weights_kn: object, bias: object = None, post_ops: Iterable[PostOp] = ()
    ) -> None:
        weights = as_floats(weights_kn, "weights_kn")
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
        shapes = tuple((name, operand.shape) for name, operand in chain.operands.items())
        program = programs.program(linear_graph, self._k, self._n, chain.functions, shapes)
        copies = tuple(np.array(array, order="C") for array in (weights, *chain.operands.values()))
        self._program = Executable(program, copies)
        super().__init__(self._program)

    def _convert_and_call(self, x: object, out: Floats | None = None) -> Floats:
        array = as_floats(x, "x")
        if array.shape[-1:] != (self._k,):
            raise ValueError(f"x has shape {array.shape}, but its last size must be {self._k}")
        rows, shape = prod(array.shape[:-1]), (*array.shape[:-1], self._n)
        matrix = np.ascontiguousarray(array).reshape(rows, self._k)
        return run_into(out, shape, self._program, {"x": matrix}, (rows, self._n))


def linear_graph(
    k: int, n: int, functions: tuple[str, ...], operands: tuple[tuple[str, tuple[int, ...]], ...]
) -> Graph:
    build = Builder()
    build.site = "the batch of x and the rows of a post-op's operand"
    x = build.input("x", DType.F32, (symbol("batch"), k))
    weights = build.input("weights_kn", DType.F32, (k, n), is_weight=True)
    values = [build.input(name, DType.F32, shape, is_weight=True) for name, shape in operands]
    return build.graph(apply_chain(build, build.matmul(x, weights), functions, iter(values)))
