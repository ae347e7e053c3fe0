import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pengdnn
from support.arrays import floats
from support.cases.sequences import attended

pytestmark = pytest.mark.usefixtures("our_kernel_runs")


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masking", ["none", "keys", "queries", "floats"])
def test_attention(masking, causal):
    rng = np.random.default_rng(0)
    for queries, keys in (1, 1), (0, 5), (4, 0), (1, 300), (17, 9), (70, 290):
        q, k = (
            rng.standard_normal((2, n, 3, 8), np.float32).swapaxes(1, 2) for n in (queries, keys)
        )
        v, mask = floats(2, 3, keys, 5), None
        if masking == "floats":
            mask = bias = rng.standard_normal((3, queries, keys), np.float32)
        elif masking != "none":
            mask = rng.random((2, 1, 1, keys) if masking == "keys" else (queries, 1)) < 0.6
            bias = np.where(mask, 0, -np.inf)
        expected = attended(q.astype(float), k, v, 0 if mask is None else bias, causal)
        np.testing.assert_allclose(pengdnn.attention(q, k, v, mask, causal), expected, 1e-4, 1e-5)


def test_attention_with_large_scores_a_nan_and_a_deep_head():
    for depth in 8, 300:
        q, k, v = 30 * floats(20, depth), floats(200, depth), floats(200, 4)
        q[3, 0] = np.nan
        actual = pengdnn.attention(q, k, v)
        np.testing.assert_allclose(actual, attended(q.astype(float), k, v), 1e-3, 1e-3)
        assert np.isnan(actual).any(1).tolist() == [row == 3 for row in range(20)]


def test_arrays_that_do_not_fit_are_refused():
    q = floats(2, 5, 8)
    pengdnn.attention(q, q, q, np.ones((5, 5), bool))
    for arguments, message in [
        ((q, q[..., :4], q), "do not fit together"),
        ((q, q, q[:1]), "do not fit together"),
        ((q[0, 0], q, q), "q needs at least two axes"),
        ((q, q, q, np.ones((4, 5), bool)), "does not broadcast"),
    ]:
        with pytest.raises(ValueError, match=message):
            pengdnn.attention(*arguments)
    for k in -1, 9:
        with pytest.raises(ValueError, match="has no"):
            pengdnn.top_k(q, k)


@settings(max_examples=150)
@given(st.integers(0, 5), st.sampled_from([0, 1, 7, 64, 129, 5000]), st.floats(0, 1), st.data())
def test_top_k_is_a_stable_sort_with_nan_first(rows, length, share, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    x = np.round(rng.standard_normal((rows, length), np.float32) * 20)
    x[rng.random(x.shape) < 0.02] = data.draw(st.sampled_from([np.nan, np.inf, -np.inf, -0.0]))
    k = round(length * share**4)
    order = np.lexsort((-np.where(np.isnan(x), 0, x), ~np.isnan(x)))[:, :k]
    scores, positions = pengdnn.top_k(x, k)
    np.testing.assert_array_equal(positions, order)
    np.testing.assert_array_equal(scores, np.take_along_axis(x, order, 1))


def test_a_bag_of_the_greatest():
    table, ids = floats(9, 21) - 5, np.array([3, 1, 8, 0])
    expected = [table[ids[:3]].max(0), np.zeros(21), table[0]]
    np.testing.assert_array_equal(
        pengdnn.embedding_bag(table, ids, np.array([0, 3, 3, 4]), "max"), expected
    )
    with pytest.raises(ValueError, match="takes no weights"):
        pengdnn.embedding_bag(table, ids[None], mode="max", weights=floats(1, 4))
