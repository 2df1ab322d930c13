import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats

import abi_fast as abi
from abi_fast.abc.metrics import NO_LIMIT, Metric, Norm
from abi_fast.abc.sieve import Criterion, sift_table
from abi_fast.abc.summaries import summarize


def plain_scores(table, metric):
    gaps = table.astype(float) - metric.observed
    if metric.norm is Norm.WHITENED:
        return ((gaps @ metric.weights.T) ** 2).sum(axis=1)
    order, power = {Norm.EUCLIDEAN: (2, 2), Norm.MANHATTAN: (1, 1)}.get(metric.norm, (np.inf, 1))
    return np.linalg.norm(gaps * metric.weights, order, axis=1) ** power


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.integers(1, 40) | st.integers(500, 40_000),
    columns=st.integers(1, 21),
    norm=st.sampled_from(Norm),
    dtype=st.sampled_from([np.float32, np.float64]),
    quantile=st.sampled_from([0.0, 0.01, 0.5, None]),
    share=st.sampled_from([0.0, 1.0]),
)
def test_the_kernel_keeps_what_numpy_does(backend, rows, columns, norm, dtype, quantile, share):
    rng = np.random.default_rng(rows)
    table = rng.normal(size=(rows, columns)).astype(dtype)
    for value in np.nan, np.inf, -np.inf:
        table[1:].flat[rng.integers(table[1:].size + 1, size=rows // 20) - 1] = value
    weights = rng.uniform(0.5, 2, (columns,) * (1 + (norm is Norm.WHITENED)))
    metric = Metric(rng.normal(size=columns), norm, weights)
    with np.errstate(invalid="ignore"):
        expected = plain_scores(table, metric)
    finite = expected[np.isfinite(expected)]
    limit = NO_LIMIT if quantile is None else np.quantile(finite, quantile) * (1 + 1e-11)
    scores, positions = sift_table(table, Criterion(metric, limit, share), backend)
    np.testing.assert_array_equal(positions, np.flatnonzero(expected <= limit))
    np.testing.assert_allclose(scores, expected[positions], rtol=1e-11)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_built_in_summaries_leave_out_missing_values(backend, offset):
    data = np.random.default_rng(1).gamma(2, size=(5, 37, 3)) + offset
    data[1, 4:9, 2] = np.nan
    centred = data - offset
    expected = [
        np.nanmean(data, axis=1),
        np.nanstd(centred, axis=1),
        stats.skew(centred, axis=1, nan_policy="omit"),
        stats.kurtosis(centred, axis=1, fisher=False, nan_policy="omit"),
    ]
    moments = summarize(abi.Moments(4), data, backend).reshape(5, 3, 4)
    np.testing.assert_allclose(moments, np.stack(expected, axis=-1), rtol=1e-5)
    quantiles = summarize(abi.Quantiles([0, 0.33, 1]), data, backend).reshape(5, 3, 3)
    expected = np.nanquantile(centred, [0, 0.33, 1], axis=1).transpose(1, 2, 0)
    np.testing.assert_allclose(quantiles - offset, expected, atol=1e-6)


def test_autocorrelations(backend):
    series = np.random.default_rng(1).normal(size=50).cumsum()
    centred = series - series.mean()
    expected = np.correlate(centred, centred, "full")[49:] / (centred @ centred)
    found = summarize(abi.Autocorrelations([1, 7]), np.stack([series, np.ones(50)]), backend)
    np.testing.assert_allclose(found, [expected[[1, 7]], [0, 0]])
