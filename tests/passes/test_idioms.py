"""Each idiom must be replaced, and give the answer that NumPy gives for it as written."""

import numpy as np
import pytest

from pengdnn import ir
from pengdnn.compiler import compile_graph, schedule_of
from pengdnn.ir import Builder
from pengdnn.ir.composites.einsum import einsum
from pengdnn.ir.ops.norms import layer_norm
from pengdnn.jit.dtypes import DType
from pengdnn.jit.size import symbol
from pengdnn.native._runtime import Executable
from pengdnn.targets import host_target
from support import functions
from support.arrays import assert_close, floats
from support.graphs import ROWS, B, each_run, traced

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


@pytest.mark.parametrize(("m", "n"), [(21, 1), (1, 21)])
def test_a_product_without_a_sum_is_a_multiplication(m, n):
    a, b = floats(ROWS, m, 1), floats(ROWS, 1, n)
    graph, result = traced(lambda build, a, b: [build.matmul(a, b)], [a, b], [])
    np.testing.assert_array_equal(result, a @ b)
    assert not each_run(graph, ir.MatMul)


@pytest.mark.parametrize(
    ("left", "right", "axis", "products"),
    [
        ((ROWS, 5, 1, 7), (ROWS, 1, 6, 7), 3, 1),
        ((ROWS, 7, 1, 5), (ROWS, 7, 6, 1), 1, 1),
        ((5, 3, 7), (ROWS, 1, 3, 7), 3, 1),
        ((ROWS, 1, 7), (1, 6, 7), 2, 1),
        ((ROWS, 5, 7), (ROWS, 1, 7), 2, 0),
        ((ROWS, 5, 1, 7), (ROWS, 1, 6, 7), 2, 0),
    ],
)
def test_a_sum_of_broadcasts_is_a_product_if_both_are_reused(left, right, axis, products):
    x, y = floats(*left), floats(*right, seed=1)

    def summed(b, x, y):
        return [b.reduce("sum", b.apply("mul", x, y), axis)]

    graph, result = traced(summed, [x, y], [])
    assert_close(result, (x.astype(float) * y).sum(axis, keepdims=True))
    assert len(each_run(graph, ir.MatMul)) == products


@pytest.mark.parametrize("is_weight", [True, False])
def test_lone_rows_that_meet_one_matrix_are_multiplied_together(is_weight):
    x, w = floats(ROWS, 4, 1, 7), floats(4, 7, 20)
    arguments = ([x], [w]) if is_weight else ([x, w], [])
    graph, result = traced(lambda b, x, w: [b.matmul(x, w)], *arguments)
    assert_close(result, x.astype(float) @ w)
    (product,) = each_run(graph, ir.MatMul)
    assert (product.shape[-2], product.op.form) == (B, "packed" if is_weight else "wide")


def test_an_einsums_bias_and_activation_become_its_post_ops():
    x, w, bias = floats(ROWS, 4, 7), floats(4, 7, 20), floats(4, 20)

    def layer(b, x, w, bias):
        y = b.apply("add", einsum(b, "bfk,fkn->bfn", [x, w]), bias)
        return [b.apply("mul", y, b.apply("tanh", y))]

    graph, result = traced(layer, [x], [w, bias])
    y = np.einsum("bfk,fkn->bfn", x.astype(float), w) + bias
    assert_close(result, y * np.tanh(y))
    assert not each_run(graph, ir.Map)


def test_a_norm_of_flattened_rows_takes_the_scale_that_follows():
    x, scale = floats(ROWS, 4, 7), floats(7)

    def layer(b, x, scale):
        flat = layer_norm(b, b.reshape(x, (4 * B, 7)), None, None, 1e-5)
        return [b.apply("mul", b.reshape(flat, x.shape), scale)]

    graph, result = traced(layer, [x], [scale])
    assert_close(result, functions.layer_norm(x.astype(float)) * scale)
    assert not each_run(graph, ir.Map)


def test_experts_are_mixed_without_a_stack():
    gates, experts = floats(ROWS, 3, 1), [floats(ROWS, 21, 1, seed=seed) for seed in range(3)]

    def mixture(b, gates, *experts):
        return [b.matmul(b.concat(experts, 2), gates)]

    graph, result = traced(mixture, [gates, *experts], [])
    assert_close(result, np.concatenate(experts, 2).astype(float) @ gates)
    assert not each_run(graph, ir.Concat | ir.MatMul)


def test_pairs_of_fields_are_combined_without_listing_them():
    fields, sides = [floats(ROWS, 1, 5, seed=seed) for seed in range(3)], ((0, 0, 1), (1, 2, 2))

    def pairs(b, *fields):
        return [b.apply("sub", *(b.concat([fields[i] for i in side], 1) for side in sides))]

    graph, result = traced(pairs, fields, [])
    left, right = (np.concatenate([fields[i] for i in side], 1) for side in sides)
    np.testing.assert_array_equal(result, left - right)
    assert len(each_run(graph, ir.Concat)) == 1


@pytest.mark.parametrize(("peak_axis", "reductions"), [(2, 0), (1, 1)])
def test_only_a_softmaxs_own_peak_is_dropped(peak_axis, reductions):
    x = 30 * floats(ROWS, 6, 11)

    def scores(b, x):
        return [b.softmax(b.apply("sub", x, b.reduce("max", x, peak_axis)), 2)]

    graph, result = traced(scores, [x], [])
    assert_close(result, functions.softmax(x.astype(float) - x.max(peak_axis, keepdims=True)))
    assert len(each_run(graph, ir.Reduce)) == reductions


def test_only_a_products_division_becomes_a_multiplication():
    x, w = np.arange(ROWS * 40, dtype=np.float32).reshape(ROWS, 40) * 41, floats(40, 5) / 1e4

    def divided(b, x, w):
        return [b.apply("div", b.matmul(x, w), 41.0), b.apply("div", x, 41.0)]

    graph, (scores, buckets) = traced(divided, [x], [w])
    assert_close(scores, x.astype(float) @ w / 41)
    np.testing.assert_array_equal(buckets, x / 41)
    assert each_run(graph, ir.MatMul)[0].op.formula.instructions == 1


def test_a_row_is_divided_by_its_norm_once():
    x = floats(ROWS, 20)
    x[0], x[1], x[2, 0] = 0, 1e-30, 1e30

    def normalized(b, x):
        return [b.apply("div", x, b.apply("sqrt", b.reduce("sum", b.apply("square", x), 1)))]

    graph, result = traced(normalized, [x], [])
    with np.errstate(all="ignore"):
        assert_close(result, x / np.sqrt((x * x).sum(1, keepdims=True)))
    assert each_run(graph, ir.Map)[-1].op.formula.instructions == 1


@pytest.mark.parametrize(("id_rows", "mask_rows"), [(70, 70), (1, 70), (70, 1)])
def test_a_masked_sequence_is_pooled_within_a_tile(id_rows, mask_rows):
    table, mask = floats(30, 4), floats(mask_rows, 6, 1)
    ids, b = np.arange(id_rows * 6).reshape(id_rows, 6) % 30, Builder()
    inputs = (
        b.input("ids", DType.I64, (symbol("i"), 6)),
        b.input("mask", DType.F32, (symbol("m"), 6, 1)),
        b.input("table", DType.F32, table.shape, is_weight=True),
    )
    rows = b.gather(inputs[2], inputs[0])
    graph = b.graph(b.reduce("sum", b.apply("mul", rows, inputs[1]), 1))
    result = Executable(compile_graph(graph, host_target()), (table,)).run((ids, mask))
    assert_close(result, (table[ids] * mask).sum(1, keepdims=True))
    assert schedule_of(graph, host_target()).rounds[0].shared.bytes == 0
