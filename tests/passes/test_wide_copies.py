"""Which copy of the weights is read must not show in any result."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from pengdnn import ir
from pengdnn.compiler import compile_graph
from pengdnn.jit.dtypes import DType
from pengdnn.kernels.gemm import Blocking
from pengdnn.native._runtime import Executable
from pengdnn.passes import wide_copies
from pengdnn.targets import host_target
from support.arrays import floats
from support.graphs import ROWS, each_run, traced

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


def two_layers(dtype):
    def model(b, x, first, second):
        hidden = b.apply("relu", b.matmul(x, b.cast(first, dtype)))
        return [b.matmul(hidden, b.cast(second, dtype))]

    return model


@pytest.mark.parametrize("dtype", [DType.BF16, DType.F16])
def test_a_row_has_the_same_bits_alone_and_in_a_batch(dtype):
    x, weights = floats(ROWS, 70), (floats(70, 300), floats(300, 260))
    graph, together = traced(two_layers(dtype), [x], weights)
    kinds = [type(value.op.inner) for value in each_run(graph, ir.WithWideCopy)]
    assert kinds == [ir.MatMul, ir.RectifiedMatMul]
    first, second = (w.astype(dtype.numpy).astype(np.float64) for w in weights)
    np.testing.assert_allclose(together, np.maximum(x @ first, 0) @ second, rtol=1e-4, atol=1e-3)
    program = Executable(compile_graph(graph, host_target()), weights)
    np.testing.assert_array_equal([program.run((row[None],))[0] for row in x], together)


@pytest.mark.parametrize("most", [0, 2, 5])
def test_only_few_rows_read_the_narrow_copy(most):
    """Here the two copies hold different numbers."""
    own = host_target()
    target = replace(own, tuning=replace(own.tuning, most_rows_on_narrow_weights=most))
    weights = np.full((8, 16), 1, ml_dtypes.bfloat16), np.full((8, 16), 2, np.float32)

    def layer(b, x, *copies):
        packed = (b.make(ir.Packed(Blocking(own, 8, 16).packed_size), w) for w in copies)
        return [b.make(ir.WithWideCopy(ir.MatMul("packed", 16)), x, *packed)]

    x = np.ones((ROWS, 8), np.float32)
    program = Executable(compile_graph(traced(layer, [x], weights)[0], target), weights)
    sums = [program.run((x[:rows],))[0, 0] for rows in range(1, 7)]
    assert sums == [8] * most + [16] * (6 - most)


def test_weights_that_came_narrow_get_no_copy():
    w = floats(70, 40).astype(ml_dtypes.bfloat16)
    graph, _ = traced(lambda b, x, w: [b.matmul(x, w)], [floats(ROWS, 70)], [w])
    assert each_run(graph, ir.MatMul) and not each_run(graph, ir.WithWideCopy)


def test_too_many_weights_get_no_copy(monkeypatch):
    monkeypatch.setattr(wide_copies, "MOST_COPIED_WEIGHTS", 70 * 40)
    graph, _ = traced(two_layers(DType.BF16), [floats(ROWS, 70)], [floats(70, 40), floats(40, 8)])
    assert each_run(graph, ir.MatMul) and not each_run(graph, ir.WithWideCopy)
