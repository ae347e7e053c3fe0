"""The operators without weights, through the public interface."""

import sys
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes
from ml_dtypes import bfloat16

import pengdnn
from pengdnn import elementwise
from pengdnn.ops import programs
from support import functions
from support.arrays import EDGES, LAYOUTS, assert_close, floats, guarded, laid_out, poisoned

pytestmark = pytest.mark.usefixtures("our_kernel_runs")
shapes = array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=35)
layouts, edges = st.sampled_from(LAYOUTS), st.sampled_from(EDGES)
few = settings(max_examples=15)  # Where most examples compile a program of their own.

X, A, B = floats(6, 20), floats(20), floats(20, seed=1)
IDS, OFFSETS = np.array([5, 0, 3, 3, 1]), np.array([0, 2, 2, 5])
SPARSE = scipy.sparse.csr_array(np.maximum(floats(9, 6), 0))
CALLS = {
    "sigmoid": (pengdnn.sigmoid, functions.sigmoid),
    "prelu": (lambda x, **k: elementwise("prelu", x, A, **k), lambda x: np.where(x < 0, x * A, x)),
    "softmax": (pengdnn.softmax, functions.softmax),
    "log_softmax": (partial(pengdnn.log_softmax, axis=0), partial(functions.log_softmax, axis=0)),
    "layer_norm": (
        partial(pengdnn.layer_norm, scale=A, shift=B),
        lambda x: functions.layer_norm(x) * A + B,
    ),
    "rms_norm": (partial(pengdnn.rms_norm, scale=A, eps=1), lambda x: functions.rms_norm(x, 1) * A),
    "group_norm": (
        partial(pengdnn.group_norm, groups=2, shift=B),
        lambda x: functions.group_norm(x, 2) + B,
    ),
    "batch_norm": (
        partial(pengdnn.batch_norm, mean=A, variance=B * B, scale=B, shift=A),
        lambda x: (x - A) / np.sqrt(B * B + 1e-5) * B + A,
    ),
    "reduce": (partial(pengdnn.reduce, "mean", axis=0), lambda x: x.mean(0)),
    "reorder": (partial(pengdnn.reorder, axes=[1, 0]), np.transpose),
    "embedding": (partial(pengdnn.embedding, ids=IDS[None]), lambda x: x[IDS[None]]),
    "embedding_bag": (
        partial(pengdnn.embedding_bag, ids=IDS, offsets=OFFSETS, mode="mean", weights=A[:5]),
        partial(functions.embedding_bag, ids=IDS, offsets=OFFSETS, mode="mean", weights=A[:5]),
    ),
    "sparse_matmul": (partial(pengdnn.sparse_matmul, SPARSE), lambda x: SPARSE @ x),
}


@pytest.mark.parametrize("name", CALLS)
def test_arrays_as_people_have_them(name):
    """Each call is made twice, since the second may skip the checks in Python."""
    torch = pytest.importorskip("torch")
    call, oracle = CALLS[name]
    clean = call(X)
    assert_close(clean, oracle(X.astype(float)))
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    odd = [laid_out(X, layout, edge) for layout in LAYOUTS for edge in EDGES]
    for x in 2 * [*odd, unaligned, torch.tensor(X), torch.tensor(X.T.copy()).T]:
        np.testing.assert_array_equal(call(x), clean, strict=True)
    for out in 2 * [laid_out(clean, layout, "end") for layout in LAYOUTS]:
        out[...] = np.nan
        assert call(X, out=out) is out
        np.testing.assert_array_equal(out, clean)
    repeated = np.broadcast_to(X[0], X.shape)
    np.testing.assert_array_equal(call(repeated), call(repeated.copy()))


@pytest.mark.parametrize("name", CALLS)
def test_halves_are_computed_in_float32(name):
    call, oracle = CALLS[name]
    half = (bfloat16, np.float16)[list(CALLS).index(name) % 2]
    x = guarded(X.astype(half), "end")
    wide = call(x, dtype=np.float32)
    assert_close(wide, oracle(x.astype(float)))
    narrow = call(x, dtype=half if name == "prelu" else None)
    np.testing.assert_array_equal(narrow, wide.astype(half), strict=True)


def test_torch_tensors_of_bfloat16_and_as_out():
    torch = pytest.importorskip("torch")
    x, out = torch.tensor(X).bfloat16(), torch.empty(X.shape, dtype=torch.bfloat16)
    assert pengdnn.sigmoid(x, out=out) is out
    torch.testing.assert_close(out, x.sigmoid())


@pytest.mark.parametrize(
    "name", ["sigmoid", "prelu", "softmax", "log_softmax", "layer_norm", "group_norm"]
)
def test_in_place(name):
    call = CALLS[name][0]
    for x in X.copy(), X.copy(), laid_out(X, "padded rows", "end"):
        np.testing.assert_array_equal(call(x, out=x), call(X))


@given(shapes, layouts, edges)
def test_sigmoid(shape, layout, edge):
    x, out = 5 * floats(*shape), laid_out(poisoned(shape, edge), layout, edge)
    assert pengdnn.sigmoid(laid_out(x, layout, edge), out=out) is out
    assert_close(out, functions.sigmoid(x.astype(float)), 1e-6)


@few
@given(st.data(), shapes, edges)
def test_softmax(data, shape, edge):
    x, axis = 5 * floats(*shape), data.draw(st.integers(-len(shape), len(shape) - 1))
    actual = pengdnn.softmax(guarded(x, edge), axis, out=poisoned(shape, edge))
    assert_close(actual, functions.softmax(x.astype(float), axis), 1e-6)


@few
@given(mutually_broadcastable_shapes(num_shapes=3, max_dims=3, min_side=0, max_side=19), edges)
def test_sum_broadcasts(shapes, edge):
    terms = [guarded(floats(*shape, seed=i), edge) for i, shape in enumerate(shapes.input_shapes)]
    assert_close(elementwise("sum", *terms), sum(terms))


def test_numbers_and_types():
    ids, half = np.array([-7, 2**40, 3]), X.astype(np.float16)
    for actual, expected in [
        (elementwise("clip", X, 0, 0.5), X.clip(0, 0.5)),
        (elementwise("clip", X, -1, 0.25), X.clip(-1, 0.25)),
        (elementwise("linear", half, 2, 0), 2 * half),
        (elementwise("sub", 1, X), 1 - X),
        (elementwise("add", half, X), half + X),
        (elementwise("less", X, A), X < A),
        (elementwise("floor_mod", ids, 5), ids % 5),
        (elementwise("mul", ids.astype(np.int32), ids), ids.astype(np.int32) * ids),
        (elementwise("sum", X), X),
        (elementwise("abs", -2.0), np.array(2, np.float32)),
    ]:
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert_close(elementwise("elu", X, 0.5), np.where(X < 0, 0.5 * np.expm1(X), X))


@few
@given(st.data(), shapes, st.booleans(), st.sampled_from(["sum", "max"]), st.booleans())
def test_reduce(data, shape, keepdims, function, of_integers):
    axes = tuple(data.draw(st.sets(st.integers(0, len(shape) - 1))))
    x = 9 * floats(*(max(size, int(function == "max")) for size in shape)) - 20
    x = x.astype(np.int32) if of_integers else x
    expected = getattr(np, function)(x.astype(float), axes, keepdims=keepdims)
    assert_close(pengdnn.reduce(function, guarded(x, "end"), axes, keepdims), expected)


def test_a_long_sum_keeps_its_small_terms():
    x = np.full(2**22, 0.1, np.float32)
    assert_close(pengdnn.reduce("mean", x), np.float64(0.1), 2e-6)


@settings(max_examples=25)
@given(st.data(), shapes, st.lists(st.integers(0, 70), min_size=3, max_size=3), layouts, edges)
def test_concat(data, shape, lengths, layout, edge):
    axis = data.draw(st.integers(0, len(shape) - 1))
    parts = [floats(*shape[:axis], n, *shape[axis + 1 :], seed=i) for i, n in enumerate(lengths)]
    expected = np.concatenate(parts, axis)
    given = [laid_out(part, layout, edge) for part in parts]
    actual = pengdnn.concat(given, axis - len(shape), out=poisoned(expected.shape, edge))
    np.testing.assert_array_equal(actual, expected)


def test_concat_of_very_many():
    parts = [np.full((2, i % 3), i, np.int32) for i in range(259)]
    np.testing.assert_array_equal(pengdnn.concat(parts, 1), np.hstack(parts), strict=True)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0)])
def test_empty_arrays(shape):
    x, nothing = np.zeros(shape, np.float32), np.zeros(0, int)
    for call in pengdnn.layer_norm, pengdnn.log_softmax, partial(pengdnn.group_norm, groups=1):
        assert call(x).shape == shape
    np.testing.assert_array_equal(pengdnn.reduce("product", x, 0), x.prod(0), strict=True)
    bags = pengdnn.embedding_bag(x, nothing, np.zeros(3, int), "mean")
    np.testing.assert_array_equal(bags, np.zeros((2, shape[1]), np.float32), strict=True)


@pytest.mark.parametrize(
    ("x", "dtype", "expected"),
    [
        (np.float32([0.5, 1.5, -2.6, 300, -np.inf, np.nan]), np.int8, [0, 2, -3, 127, -128, 0]),
        (np.int64([-1, 7, 2**40]), np.uint8, [0, 7, 255]),
        (np.int8([-128, 5]), bfloat16, [-128, 5]),
    ],
)
def test_reorder_rounds_and_saturates(x, dtype, expected):
    actual = pengdnn.reorder(x, dtype=dtype)
    np.testing.assert_array_equal(actual, np.array(expected, dtype), strict=True)


def test_group_norm_on_images():
    x, scale = floats(2, 6, 5, 7), floats(6)
    expected = functions.group_norm(x.astype(float), 3) * scale[:, None, None]
    assert_close(pengdnn.group_norm(x, 3, scale), expected)
    assert_close(pengdnn.group_norm(x.swapaxes(1, 3), 3, scale, axis=-1), expected.swapaxes(1, 3))


def test_int8_tables_are_those_of_pytorch():
    torch = pytest.importorskip("torch")
    table = np.vstack([X, np.full_like(A, 3)])
    ours = pengdnn.quantize_rows(table)
    theirs = torch.ops.quantized.embedding_bag_byte_prepack(torch.tensor(table)).numpy()
    np.testing.assert_array_equal(ours[:, :-8], theirs[:, :-8])
    rows = functions.dequantize_rows(theirs)
    assert_close(pengdnn.embedding(ours, np.arange(7)), rows)
    assert_close(
        pengdnn.embedding_bag(theirs, IDS, OFFSETS), functions.embedding_bag(rows, IDS, OFFSETS)
    )


def test_an_empty_bag_gives_zeros():
    table = np.float32([[1, 2], [3, 4], [5, 6]])
    actual = pengdnn.embedding_bag(table, np.array([0, 2]), np.array([0, 0, 2]), "mean")
    np.testing.assert_array_equal(actual, [[0, 0], [3, 4]])


def test_rows_past_four_gibibytes(tmp_path):
    table = np.memmap(tmp_path / "table", np.float32, "w+", shape=(2**26 + 9, 16))
    table[-1], ids = 7, np.array([[len(table) - 1, 0]], np.int32)
    np.testing.assert_array_equal(pengdnn.embedding_bag(table, ids), np.full((1, 16), 7))
    far_apart = table[8 :: 2**25]
    np.testing.assert_array_equal(pengdnn.embedding(far_apart, np.arange(3)), far_apart)
    np.testing.assert_array_equal(pengdnn.reorder(far_apart), far_apart)


@pytest.mark.parametrize("width", [16, 50, 400])
def test_a_rows_result_does_not_depend_on_its_batch(width):
    x = floats(3000, width)
    pengdnn.set_num_threads(3)
    for call in pengdnn.softmax, pengdnn.layer_norm:
        whole = call(x)
        for rows in slice(0, 1), slice(5, 8), slice(2930, 3000):
            np.testing.assert_array_equal(call(x[rows]), whole[rows])


def test_new_shapes_compile_nothing_and_keep_little():
    def call_all(m, n):
        x = np.zeros((m, n), np.float32)
        pengdnn.softmax(pengdnn.layer_norm(pengdnn.sigmoid(pengdnn.concat([x, x], 1))))

    call_all(2, 20)
    compiled, before = programs.program.cache_info().misses, sys.getallocatedblocks()
    for size in range(1, 2001):
        call_all(size % 7, 20 + size)
    assert programs.program.cache_info().misses == compiled
    assert sys.getallocatedblocks() - before < 20_000
