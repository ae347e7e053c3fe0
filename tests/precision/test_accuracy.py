import numpy as np
import pytest
import scipy.stats

from pengdnn.precision.accuracy import auc, rank_correlation


def test_statistics_match_scipy():
    rng = np.random.default_rng(0)
    a, truth = rng.integers(0, 20, 500), rng.random(500) < 0.3
    a, b = a + 3 * truth, a + rng.integers(0, 9, 500)
    pairs = truth.sum() * (~truth).sum()
    assert auc(a, truth) == pytest.approx(scipy.stats.mannwhitneyu(a[truth], a[~truth])[0] / pairs)
    assert rank_correlation(a, b) == pytest.approx(scipy.stats.spearmanr(a, b)[0])
    assert rank_correlation(a, 0 * b) is None
