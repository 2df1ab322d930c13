"""A test of counts against exact probabilities."""

import numpy as np
from scipy import stats


def assert_frequencies(counts, probabilities):
    """Pearson's test, with the rare cells pooled, and no count where there should be none."""
    counts, expected = np.ravel(counts), np.ravel(probabilities) * np.sum(counts)
    assert abs(np.sum(probabilities) - 1) < 1e-5
    assert not counts[expected < 1e-7].any()
    rare = expected < 20
    assert stats.poisson.sf(counts[rare].sum() - 1, expected[rare].sum() + 1e-9) > 1e-5
    statistic = np.sum((counts[~rare] - expected[~rare]) ** 2 / expected[~rare])
    assert stats.chi2.sf(statistic, np.sum(~rare)) > 1e-5


def assert_standard_normal(values):
    """In cells of a tenth, which see the tails as a Kolmogorov-Smirnov test does not."""
    edges = np.r_[-np.inf, np.linspace(-7, 7, 141), np.inf]
    assert_frequencies(np.histogram(values, edges)[0], np.diff(stats.norm.cdf(edges)))
